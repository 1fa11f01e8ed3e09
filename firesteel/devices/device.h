#pragma once

#include <c10/core/Device.h>

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "firesteel/core/api.h"

namespace firesteel {

/// The device called `name`: "cpu", "cuda", "cuda:1", "xla", "xla:2", "tpu", "tpu:1", or "auto",
/// which picks a TPU, then CUDA, then the CPU. CUDA and XLA devices come back with an index.
/// Throws if the device is not there, and says which are.
FIRESTEEL_API c10::Device device(std::string_view name);

/// Throws if `device` is not there, and says which are.
FIRESTEEL_API void require_device(c10::Device device);

/// Ends the graph recorded so far on an XLA device and launches it, without waiting for it.
/// Does nothing on other devices. Engines call this themselves after each iteration.
FIRESTEEL_API void sync(c10::Device device);

/// Calls `sync`, then blocks until all work on `device` is done.
FIRESTEEL_API void wait(c10::Device device);

/// What the XLA device has done in this process.
struct XlaReport {
  int64_t compiles = 0;    ///< Runs of the compiler.
  int64_t cache_hits = 0;  ///< Programs loaded from the cache on disk.
  int64_t executions = 0;
  int64_t transfers_to_host = 0;
  int64_t transfers_to_device = 0;
  int64_t live_buffers = 0;                  ///< Device buffers that exist now.
  int64_t live_bytes = 0;                    ///< Their size, without the device's padding.
  std::map<std::string, int64_t> fallbacks;  ///< Calls that ran on the CPU, by operator.
};

/// The counters so far. Does not start the XLA runtime.
FIRESTEEL_API XlaReport xla_report();

/// `report` as one JSON object, with the fields' names as keys.
FIRESTEEL_API std::string to_json(const XlaReport& report);

/// The operators that the XLA device runs itself, sorted, as in "aten::add.Tensor".
FIRESTEEL_API std::vector<std::string> xla_lowered_operators();

}  // namespace firesteel
