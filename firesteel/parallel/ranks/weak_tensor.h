#pragma once

#include <ATen/core/Tensor.h>

#include <bit>
#include <mutex>
#include <unordered_map>

namespace firesteel::detail {

/// Refers to a tensor without keeping its memory. While it does, no other tensor gets its address.
class WeakTensor {
 public:
  explicit WeakTensor(const at::Tensor& tensor) : weak_(tensor.getIntrusivePtr()) {}

  /// Undefined once the tensor is gone.
  at::Tensor lock() const { return at::Tensor(weak_.lock()); }
  bool is(const at::Tensor& tensor) const {
    return weak_._unsafe_get_target() == tensor.unsafeGetTensorImpl();
  }

 private:
  c10::weak_intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl> weak_;
};

/// Remembers tensors by identity, for any thread.
class TensorSet {
 public:
  /// Returns whether it is new.
  bool insert(const at::Tensor& tensor) {
    const std::scoped_lock lock(mutex_);
    if (std::has_single_bit(++inserts_)) {
      std::erase_if(tensors_, [](const auto& entry) { return !entry.second.lock().defined(); });
    }
    return tensors_.emplace(tensor.unsafeGetTensorImpl(), tensor).second;
  }

  bool contains(const at::Tensor& tensor) const {
    const std::scoped_lock lock(mutex_);
    return tensors_.contains(tensor.unsafeGetTensorImpl());
  }

  bool empty() const {
    const std::scoped_lock lock(mutex_);
    return tensors_.empty();
  }

 private:
  mutable std::mutex mutex_;
  std::unordered_map<const void*, WeakTensor> tensors_;
  size_t inserts_ = 0;
};

}  // namespace firesteel::detail
