#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "firesteel/devices/properties.h"

/// What NVIDIA's driver tells of this machine's GPUs, whether LibTorch or XLA drives them.
namespace firesteel::detail {

/// The GPUs that this process may use, in CUDA's order and with no `name`. There are none without a
/// driver. It takes no memory on them.
FIRESTEEL_API std::vector<DeviceProperties> driver_gpus();

/// A new stream of this thread's context, which does not wait for the default one. Null on failure.
void* new_driver_stream();

/// NVIDIA's published dense bf16 rate, for a GPU's name as its driver spells it.
std::optional<double> gpu_peak_rate(std::string_view kind);

}  // namespace firesteel::detail
