#pragma once

#include "firesteel/devices/properties.h"

/// Facts about a CUDA device that exists. They come from the driver, which is loaded at run time,
/// and from LibTorch's allocator, so building needs no CUDA toolkit.
namespace firesteel::detail {

DeviceProperties cuda_properties(c10::DeviceIndex index);
MemoryInfo cuda_memory_info(c10::DeviceIndex index);

}  // namespace firesteel::detail
