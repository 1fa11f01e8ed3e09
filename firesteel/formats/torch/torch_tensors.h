#pragma once

// The storages and tensors in the pickle of a torch.save file.

#include <ATen/core/Tensor.h>

#include <map>

#include "firesteel/formats/torch/pickle.h"

namespace firesteel::detail {

/// One-dimensional tensors by their keys. They are meta tensors if only the shapes are wanted.
using TorchStorages = std::map<std::string, at::Tensor, std::less<>>;

/// A meta tensor for each storage that the pickle names.
TorchStorages storages_of(const Pickle& pickle);

/// Whether `node` is a storage, or a call of one of PyTorch's functions that make a tensor.
bool is_torch_tensor(const Pickle& pickle, const PickleNode& node);

class TensorBuilder {
 public:
  TensorBuilder(const Pickle& pickle, const TorchStorages& storages);

  /// The plain tensor of a node for which `is_torch_tensor` holds. Refuses a kind that LibTorch
  /// cannot make without Python, and names it.
  at::Tensor build(const PickleNode& node, size_t depth = 0);

 private:
  at::Tensor call(const PickleNode& function, const PickleNode& arguments, size_t depth);
  at::Tensor view(const PickleNode& arguments, std::optional<at::ScalarType> given) const;
  at::Tensor with_flags(at::Tensor tensor, const PickleNode& arguments, size_t index) const;
  at::Tensor sparse(const PickleNode& arguments, size_t depth);
  at::Tensor quantized(const PickleNode& arguments, size_t depth);
  at::Tensor part(const at::Tensor& tensor);
  const at::Tensor& storage(const PickleNode& persistent) const;
  std::vector<int64_t> integers(const PickleNode& tuple) const;

  const Pickle& pickle_;
  const TorchStorages& storages_;
  uint64_t bytes_for_parts_ = 1 << 20;
};

}  // namespace firesteel::detail
