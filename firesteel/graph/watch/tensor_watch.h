#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "firesteel/core/value.h"
#include "firesteel/graph/watch/operator_watch.h"

namespace firesteel::detail {

/// Names the memory of a tensor, which its views share.
using StorageId = const void*;
using StorageSet = std::unordered_set<StorageId>;

StorageId storage_id(const at::Tensor& tensor);
StorageSet storages_of(at::TensorList tensors);
/// Of every tensor in `value`, however deep.
StorageSet storages_in(const Value& value);

/// Finds the tensors that the watched code uses and did not make itself: its parameters, buffers
/// and inputs.
class TensorWatch : public OperatorWatch {
 public:
  struct Use {
    at::Tensor tensor;  ///< The whole of it, if a view was used.
    bool is_written = false;
    bool is_statistic = false;  ///< A norm updated it.
    bool is_resting = false;    ///< A norm read it, and would have updated it in training mode.
    /// Its first use replaced its values, so those from before did not matter.
    bool is_overwritten = false;
    at::Tensor before;  ///< Its values before the first write, if they were kept.

    bool is_trainable() const { return tensor.requires_grad() && tensor.is_leaf(); }
  };
  using Choice = std::function<bool(const at::Tensor&)>;

  /// Copies each tensor that `keep` chooses before it is first written, for `undo`.
  explicit TensorWatch(Choice keep = {}) : keep_(std::move(keep)) {}
  static bool keep_all(const at::Tensor& /*tensor*/) { return true; }

  /// In the order of first use, without the tensors that only this watch still holds.
  std::vector<Use> uses() const;
  std::vector<Use> writes() const;
  /// Whether `tensor` was written since the last `mark`, or since the watch began.
  bool has_written(const at::Tensor& tensor) const;
  void mark() { written_.clear(); }
  bool has_made(const at::Tensor& tensor) const { return made_.contains(storage_id(tensor)); }

  /// Gives the tensors that were kept their earlier values, unseen by autograd.
  void undo() const;
  /// Lets go of every tensor. Only `has_made` still answers.
  void release();

 protected:
  void before(const OperatorCall& call) override;

 private:
  void after(c10::ArrayRef<c10::IValue> results) override;
  void see(const at::Tensor& tensor, const OperatorCall& call, size_t argument);

  Choice keep_;
  std::vector<Use> uses_;
  std::unordered_map<StorageId, size_t> positions_;
  StorageSet written_;
  // The weak pointers keep the addresses from being used again.
  std::unordered_map<StorageId, c10::weak_intrusive_ptr<c10::StorageImpl>> made_;
};

/// Copies `source` into `target` without a change of version, which a saved graph would refuse.
void overwrite(const at::Tensor& target, const at::Tensor& source);

}  // namespace firesteel::detail
