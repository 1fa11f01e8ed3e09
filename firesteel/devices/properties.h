#pragma once

#include <c10/core/Device.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "firesteel/core/api.h"

namespace firesteel {

/// What a device is. What is not known, or does not apply, is empty.
struct DeviceProperties {
  std::string name;      ///< As in "xla:1".
  std::string platform;  ///< "cpu", "cuda" or "tpu".
  std::string kind;      ///< As the runtime spells it, such as "TPU v5 lite" or "NVIDIA H200".
  /// "v2", "v5e", "7x" and so on. For a TPU that Firesteel does not know, its kind.
  std::optional<std::string> tpu_version;
  std::optional<int64_t> chip;
  std::optional<int64_t> core;  ///< On its chip.
  std::optional<std::vector<int64_t>> coords;
  std::optional<int64_t> process;
  std::optional<int64_t> cores_per_chip;
  std::optional<int64_t> memory_bytes;
  /// This device's share of its chip's published rate, in operations a second.
  std::optional<double> peak_bf16_flops;
};

/// The memory of one device, in bytes, and whose it is.
struct MemoryInfo {
  std::string device;  ///< As in "xla:1".
  std::optional<int64_t> chip;
  std::optional<int64_t> core;
  std::optional<int64_t> used;  ///< By this process.
  std::optional<int64_t> free;
  std::optional<int64_t> total;
  std::optional<int64_t> peak;  ///< The most that `used` has been.
};

/// The CPU, the CUDA devices and the XLA devices. It starts the XLA runtime. An accelerator that it
/// cannot start is an error; a missing CPU plugin only leaves out the XLA devices.
FIRESTEEL_API std::vector<c10::Device> devices();

FIRESTEEL_API DeviceProperties properties(c10::Device device);

/// Does not wait for the device.
FIRESTEEL_API MemoryInfo memory_info(c10::Device device);

FIRESTEEL_API std::optional<std::string> tpu_version(c10::Device device);

/// As in "TPU v2, chip 0, core 1 (xla:1), 7.9 of 8.0 GiB free".
FIRESTEEL_API std::string describe(c10::Device device);

/// The devices of a TPU slice such as "v5e-4", or GPUs such as "h100-8", which this machine need
/// not have. A slice needs libtpu, and its `memory_bytes` is the compiler's limit.
FIRESTEEL_API std::vector<DeviceProperties> slice_devices(std::string_view slice);

namespace detail {

/// Prints the device that a trainer uses, once for each device, unless FIRESTEEL_QUIET is set.
void announce_training(c10::Device device);

}  // namespace detail
}  // namespace firesteel
