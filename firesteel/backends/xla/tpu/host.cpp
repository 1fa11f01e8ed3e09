#include "firesteel/backends/xla/tpu/host.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "firesteel/io/number_text.h"
#include "firesteel/io/process/environment.h"

namespace firesteel::detail {
namespace {

namespace files = std::filesystem;

// Google makes other PCI devices too, so the vendor alone says nothing.
constexpr std::string_view kGoogleVendor = "0x1ae0";

files::path system_root() { return optional_variable("FIRESTEEL_TEST_ROOT").value_or("/"); }

// Entries may vanish or be forbidden, and neither is an error here.
std::vector<files::path> entries_of(const files::path& folder) {
  std::vector<files::path> paths;
  std::error_code error;
  for (files::directory_iterator at(folder, error), end; !error && at != end; at.increment(error)) {
    paths.push_back(at->path());
  }
  std::ranges::sort(paths);
  return paths;
}

std::string first_word(const files::path& file) {
  std::string word;
  std::ifstream(file) >> word;
  return word;
}

std::vector<const TpuGeneration*> chips_under(const files::path& root) {
  std::vector<const TpuGeneration*> chips;
  for (const files::path& device : entries_of(root / "sys/bus/pci/devices")) {
    if (first_word(device / "vendor") != kGoogleVendor) continue;
    for (const TpuGeneration& known : kTpuGenerations) {
      if (first_word(device / "device") == known.pci_device &&
          (known.pci_subsystem.empty() ||
           first_word(device / "subsystem_device") == known.pci_subsystem)) {
        chips.push_back(&known);
      }
    }
  }
  return chips;
}

std::optional<int> lock_holder() {
  const int file =
      open((system_root() / "tmp/libtpu_lockfile").c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return std::nullopt;
  struct flock lock{};
  lock.l_type = F_WRLCK;
  const bool is_held = fcntl(file, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK && lock.l_pid > 0;
  close(file);
  return is_held ? std::optional<int>(lock.l_pid) : std::nullopt;
}

bool is_chip_file(const files::path& descriptor) {
  std::error_code ignored;
  const std::string target = files::read_symlink(descriptor, ignored);
  return target.starts_with("/dev/accel") ||
         (target.starts_with("/dev/vfio/") && target != "/dev/vfio/vfio");
}

}  // namespace

std::vector<const TpuGeneration*> tpu_chips() { return chips_under(system_root()); }

bool has_real_tpu() { return !chips_under("/").empty(); }

std::optional<int> tpu_holder() {
  if (const auto holder = lock_holder()) return holder;
  if (tpu_chips().empty()) return std::nullopt;
  for (const files::path& process : entries_of(system_root() / "proc")) {
    const int id = parse_number<int>(process.filename().string()).value_or(0);
    if (id > 0 && id != getpid() && std::ranges::any_of(entries_of(process / "fd"), is_chip_file))
      return id;
  }
  return std::nullopt;
}

}  // namespace firesteel::detail
