#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/Device.h>

#include <string>
#include <vector>

#include "firesteel/devices/device.h"
#include "firesteel/devices/properties.h"
#include "firesteel/devices/replay.h"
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

/// How many replicas there are from the device `first` on: `wanted`, or else all, on every host.
/// Throws if there are fewer devices.
int64_t count_replicas(c10::DeviceIndex first, std::optional<int64_t> wanted);

/// Makes `tensor` one of the same values whose rows are dealt out to that many replicas.
void split(at::Tensor& tensor, int64_t replicas);

/// This process's place, from 0, if the runtime has started and joined several hosts.
std::optional<int> host_index();

/// Runs `body`, and records it as a function that later graphs call. Each of `inputs` fills a
/// storage of its own, as a clone does; those of a replay need not.
Recording record(at::TensorList inputs, RecordedBody body);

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
                                          size_t parameter_count, int replicas = 1);

}  // namespace firesteel::detail::xla_backend
