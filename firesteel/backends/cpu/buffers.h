#pragma once

// A kernel is planned on *stand-ins*: tensors with an operand's sizes, strides and offset, over a
// storage that has no memory until a run points it at some. So a rule can ask a stand-in all that
// it would ask a real tensor, except for its values.

#include <ATen/core/Tensor.h>

#include <vector>

namespace firesteel::detail::cpu {

/// Names a tensor's storage.
using BufferId = const c10::StorageImpl*;

inline BufferId buffer_of(const at::Tensor& tensor) {
  return tensor.storage().unsafeGetStorageImpl();
}

/// A storage with no memory.
inline c10::Storage new_stand_in(size_t bytes) {
  return {c10::Storage::use_byte_size_t(), bytes, c10::DataPtr(nullptr, c10::kCPU)};
}

struct KernelOperand {
  at::Tensor tensor;
  bool is_written;
  /// The kernel's pointer that is set to the tensor's memory before each run, if it has one.
  void* pointer = nullptr;
  /// The inputs of the kernel over which this result may be written, if they are not needed again.
  std::vector<BufferId> overwrites;
};

}  // namespace firesteel::detail::cpu
