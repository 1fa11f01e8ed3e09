#include "firesteel/backends/xla/aten/storage.h"

#include <ATen/EmptyTensor.h>

#include "firesteel/backends/xla/aten/autograd_threads.h"
#include "firesteel/backends/xla/lazy/math.h"
#include "firesteel/backends/xla/runtime/buffer.h"
#include "firesteel/backends/xla/runtime/driver.h"
#include "firesteel/devices/device.h"

namespace firesteel::detail::xla {
namespace {

void delete_cell(void* cell) { delete static_cast<StorageCell*>(cell); }

// The address only tells storages apart. Nothing is there to read.
c10::DataPtr new_cell(DeviceIndex device) {
  give_autograd_threads();
  auto* const cell = new StorageCell(device);
  return {cell, cell, delete_cell, c10::Device(c10::kXLA, device)};
}

struct CellAllocator final : c10::Allocator {
  c10::DataPtr allocate(size_t /*bytes*/) override { return new_cell(checked_index({})); }
  void copy_data(void* /*to*/, const void* /*from*/, size_t /*bytes*/) const override {
    fail("xla", "a storage on this device has no address to copy from; clone the tensor");
  }
};

c10::Allocator* cell_allocator() {
  static auto* const instance = new CellAllocator;
  return instance;
}

[[maybe_unused]] const c10::AllocatorRegisterer<c10::kXLA> kAllocatorRegistration(cell_allocator());

StridedView view_of(const at::Tensor& tensor) {
  return {tensor.scalar_type(), tensor.sizes(), tensor.strides(), tensor.storage_offset(),
          static_cast<int64_t>(tensor.storage().nbytes())};
}

// Each of the two flags is its own inverse, so this serves reads and writes.
Lazy apply_flags(const at::Tensor& tensor, Lazy value) {
  if (tensor.is_conj()) value = complex(real(value), -imag(value));
  return tensor.is_neg() ? -value : value;
}

size_t storage_bytes(ScalarType dtype, IntArrayRef sizes, std::optional<IntArrayRef> strides,
                     int64_t offset) {
  at::detail::check_size_nonnegative(sizes);
  const size_t each = c10::elementSize(dtype);
  return strides ? at::detail::computeStorageNbytes(sizes, *strides, each, offset)
                 : at::detail::computeStorageNbytesContiguous(sizes, each, offset);
}

}  // namespace

DeviceIndex checked_index(std::optional<c10::Device> device) {
  const DeviceIndex index = device && device->has_index() ? device->index() : current_device();
  if (index >= device_count()) require_device({c10::kXLA, index});
  return index;
}

c10::Storage new_storage(DeviceIndex device, size_t bytes) {
  return {c10::Storage::use_byte_size_t(), bytes, new_cell(device), cell_allocator(),
          /*resizable=*/true};
}

at::Tensor new_tensor(DeviceIndex device, ScalarType dtype, IntArrayRef sizes,
                      std::optional<IntArrayRef> strides) {
  if (!is_storable(dtype)) fail("xla", "the device cannot hold the dtype ", dtype);
  c10::Storage storage = new_storage(device, storage_bytes(dtype, sizes, strides, 0));
  auto tensor = at::detail::make_tensor<c10::TensorImpl>(std::move(storage),
                                                         c10::DispatchKeySet(c10::DispatchKey::XLA),
                                                         c10::scalarTypeToTypeMeta(dtype));
  if (strides) {
    tensor.unsafeGetTensorImpl()->set_sizes_and_strides(sizes, *strides);
  } else {
    tensor.unsafeGetTensorImpl()->set_sizes_contiguous(sizes);
  }
  return tensor;
}

void set_geometry(const at::Tensor& tensor, IntArrayRef sizes, std::optional<IntArrayRef> strides,
                  int64_t offset) {
  const size_t bytes = storage_bytes(tensor.scalar_type(), sizes, strides, offset);
  c10::TensorImpl* const impl = tensor.unsafeGetTensorImpl();
  if (strides) {
    impl->set_sizes_and_strides(sizes, *strides);
  } else {
    impl->set_sizes_contiguous(sizes);
  }
  impl->set_storage_offset(offset);
  if (tensor.numel() > 0 && bytes > tensor.storage().nbytes()) tensor.storage().set_nbytes(bytes);
}

StorageCell& cell_of(const c10::Storage& storage) {
  StorageCell* const cell = storage.data_ptr().cast_context<StorageCell>(delete_cell);
  if (cell == nullptr) {
    fail("xla", "expected a tensor that the device made, got one over other memory; ",
         "make it on the CPU and call to(device)");
  }
  return *cell;
}

Lazy read(const at::Tensor& tensor) {
  driver().note_read(tensor);
  if (tensor._is_zerotensor()) return zeros(tensor.sizes(), tensor.scalar_type());
  return apply_flags(tensor, read_view(cell_of(tensor).contents(), view_of(tensor)));
}

void write(const at::Tensor& tensor, const Lazy& value) {
  if (tensor.numel() == 0) return;
  driver().note_write(tensor);
  StorageCell& cell = cell_of(tensor);
  cell.set(write_view(cell.contents(), view_of(tensor), apply_flags(tensor, value)));
}

at::Tensor view_like(const at::Tensor& like, const c10::Storage& storage) {
  const auto key = storage.device().is_xla() ? c10::DispatchKey::XLA : c10::DispatchKey::CPU;
  auto tensor = at::detail::make_tensor<c10::TensorImpl>(c10::Storage(storage),
                                                         c10::DispatchKeySet(key), like.dtype());
  tensor.unsafeGetTensorImpl()->set_sizes_and_strides(like.sizes(), like.strides(),
                                                      like.storage_offset());
  tensor._set_conj(like.is_conj());
  tensor._set_neg(like.is_neg());
  return tensor;
}

}  // namespace firesteel::detail::xla
