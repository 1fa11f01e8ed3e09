#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>

namespace firesteel::detail::xla {

/// Autograd asks for the number of devices before any is started, so there is a fixed bound.
inline constexpr int kMostDevices = 16;

/// What the XLA device has done in this process.
struct Counters {
  struct Memory {
    std::atomic<int64_t> bytes{0};
    std::atomic<int64_t> peak{0};
  };

  std::atomic<int64_t> compiles{0};
  std::atomic<int64_t> cache_hits{0};
  std::atomic<int64_t> executions{0};
  std::atomic<int64_t> transfers_to_host{0};
  std::atomic<int64_t> transfers_to_device{0};
  std::atomic<int64_t> live_buffers{0};
  std::array<Memory, kMostDevices> memory;
  std::array<std::atomic<double>, kMostDevices> flops{};

  std::mutex fallbacks_mutex;
  std::map<std::string, int64_t> fallbacks;
};

/// Never destroyed, like all of the runtime: static tensors use it while the process exits.
inline Counters& counters() {
  static auto* const instance = new Counters;
  return *instance;
}

}  // namespace firesteel::detail::xla
