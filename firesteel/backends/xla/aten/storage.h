#pragma once

#include <ATen/core/Tensor.h>

#include "firesteel/backends/xla/runtime/cell.h"

/// XLA tensors. Each is a plain TensorImpl with real sizes and strides, over a storage whose data
/// is a StorageCell. So ATen's own view functions work, and every alias sees a write.
namespace firesteel::detail::xla {

/// The index of `device`, or of the current one. Starts the runtime, and throws if it is not there.
DeviceIndex checked_index(std::optional<c10::Device> device);

/// A tensor that reads as zeros. With no strides, it is contiguous.
at::Tensor new_tensor(DeviceIndex device, ScalarType dtype, IntArrayRef sizes,
                      std::optional<IntArrayRef> strides = std::nullopt);

/// Gives `tensor` this geometry, and grows its storage to hold it.
void set_geometry(const at::Tensor& tensor, IntArrayRef sizes, std::optional<IntArrayRef> strides,
                  int64_t offset);

c10::Storage new_storage(DeviceIndex device, size_t bytes);

StorageCell& cell_of(const c10::Storage& storage);
inline StorageCell& cell_of(const at::Tensor& tensor) { return cell_of(tensor.storage()); }

/// These two need the graph lock. `value` has the tensor's dtype and sizes.
Lazy read(const at::Tensor& tensor);
void write(const at::Tensor& tensor, const Lazy& value);

/// A tensor with the geometry of `like` over another storage, which may be on another device.
at::Tensor view_like(const at::Tensor& like, const c10::Storage& storage);

}  // namespace firesteel::detail::xla
