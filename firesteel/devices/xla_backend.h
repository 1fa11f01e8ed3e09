#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/Device.h>

#include <string>
#include <vector>

#include "firesteel/devices/device.h"
#include "firesteel/devices/properties.h"
#include "firesteel/devices/tpu_generations.h"

/// The seam between devices/ and xla/, which defines these functions.
namespace firesteel::detail::xla_backend {

/// Whether the runtime drives a TPU, or would once started. It starts only a plugin that the user
/// named, since nothing else tells what that is.
bool targets_tpu();

/// False if the choice falls on the CPU plugin, and that is not installed.
bool has_plugin();

/// Starts the runtime and counts its devices. Throws, with the fix, if it cannot start.
int device_count();

/// The device that an XLA tensor with no index goes to on this thread.
c10::DeviceIndex current_device();

void sync(c10::DeviceIndex device);
void wait(c10::DeviceIndex device);

DeviceProperties properties(c10::DeviceIndex device);
MemoryInfo memory_info(c10::DeviceIndex device);

/// The operations of all programs launched so far, by the TPU compiler's count. 0 on other devices.
double launched_flops(c10::DeviceIndex device);

/// Copies of tensors of one device that the compiler cannot see through, and that exist only once
/// all of the originals do. They have no place in autograd.
std::vector<at::Tensor> barrier(const std::vector<at::Tensor>& tensors);

XlaReport report();
std::vector<std::string> lowered_operators();

std::vector<DeviceProperties> slice_devices(const Slice& slice);

/// What the TPU compiler says of a program, on one device.
struct CompiledProgram {
  int64_t bytes = 0;  ///< With its arguments. If it does not fit, what it would need.
  bool fits = true;
  std::optional<double> flops;
  std::optional<double> seconds;
};

FIRESTEEL_API CompiledProgram compile_for(const Slice& slice, const std::string& stablehlo,
                                          size_t parameter_count);

}  // namespace firesteel::detail::xla_backend
