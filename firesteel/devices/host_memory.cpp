#include "firesteel/devices/host_memory.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <sstream>
#include <string>

namespace firesteel::detail {
namespace {

// The number after `key` at the start of a line, times `unit`.
std::optional<int64_t> field_of(const char* file, std::string_view key, int64_t unit) {
  std::ifstream lines(file);
  for (std::string line; std::getline(lines, line);) {
    int64_t number = 0;
    if (line.starts_with(key) && std::istringstream(line.substr(key.size())) >> number) {
      return number * unit;
    }
  }
  return std::nullopt;
}

constexpr int64_t kKibibyte = 1024;

}  // namespace

int64_t host_memory_limit() {
  const int64_t physical = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGE_SIZE);
  return std::min(physical, field_of("/sys/fs/cgroup/memory.max", "", 1).value_or(physical));
}

std::optional<int64_t> host_memory_available() {
  const auto available = field_of("/proc/meminfo", "MemAvailable:", kKibibyte);
  const auto in_container = field_of("/sys/fs/cgroup/memory.stat", "anon ", 1);
  if (!available || !in_container) return available;
  return std::clamp<int64_t>(host_memory_limit() - *in_container, 0, *available);
}

std::optional<int64_t> process_memory() {
  return field_of("/proc/self/status", "VmRSS:", kKibibyte);
}

std::optional<int64_t> process_memory_peak() {
  return field_of("/proc/self/status", "VmHWM:", kKibibyte);
}

}  // namespace firesteel::detail
