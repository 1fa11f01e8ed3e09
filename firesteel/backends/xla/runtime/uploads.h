#pragma once

#include <span>

#include "firesteel/backends/xla/runtime/buffer.h"

/// Copies from the host that the caller does not wait for.
namespace firesteel::detail::xla {

/// One array of this type and shape for each device from `first` on.
struct UploadedArrays {
  DeviceIndex first;
  PJRT_Buffer_Type type;
  std::span<const int64_t> shape;
  size_t bytes_each;
  /// Where each device's array is. Either all are the same, or all differ.
  std::span<const std::byte* const> sources;
};

/// The caller may change or free the sources once this returns. An accelerator reads a copy of them
/// meanwhile. Such copies take at most 256 MiB: beyond that, the call waits.
DeviceBuffer::Handles start_uploads(const UploadedArrays& arrays);

/// Waits until the devices have read all that was uploaded.
void finish_uploads();

}  // namespace firesteel::detail::xla
