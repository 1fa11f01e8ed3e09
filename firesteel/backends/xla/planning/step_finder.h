#pragma once

#include <ATen/core/Tensor.h>

#include <unordered_map>
#include <unordered_set>

#include "firesteel/backends/xla/planning/plan_files.h"
#include "firesteel/backends/xla/runtime/cell.h"

namespace firesteel::detail::xla {

/// Finds the optimizer steps among the graphs that a program ends. A step is every iteration that
/// writes a parameter or a gradient, from one update of parameters to the next. An iteration that
/// takes several optimizer steps, as that of a GAN does, is one step here.
///
/// A parameter is a leaf that requires a gradient. A graph updates one if it computes the new value
/// from the old, and either there has been a gradient since the last update, or the graph calls a
/// captured step, whose gradients may never leave it.
///
/// A frozen weight is one that a step does not update: a parameter of a trainer's model, or a leaf
/// that requires a gradient or once did, and that outlives a step. All calls need the graph lock.
class StepFinder {
 public:
  /// Call these for each tensor that an operator reads, and before each write to one.
  void note_read(const at::Tensor& tensor);
  void note_write(const at::Tensor& tensor);
  /// Call this for each parameter of a trainer's model.
  void note_weight(const at::Tensor& tensor);

  /// Takes the next graph, whose roots are the values of `cells`. Returns a step if this ends one.
  std::optional<PlannedStep> add(const Linearization& trace, const std::vector<StorageCell*>& cells,
                                 Cut cut);

 private:
  using WeakTensorImpl = c10::weak_intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>;

  struct Weight {
    WeakTensorImpl tensor;
    bool is_certain;  // False for what may be an input that needs a gradient in this step alone.
  };

  void add_weight(const at::Tensor& tensor, bool is_certain);
  int64_t frozen_bytes();
  void count_updates(const Linearization& trace, const std::vector<StorageCell*>& cells);
  std::optional<PlannedStep> end_iteration();

  // By cell. Weak, since a program may make an input that needs a gradient in every step.
  std::unordered_map<const void*, WeakTensorImpl> trainable_;
  std::unordered_map<const void*, Weight> weights_;  // By cell, so tied ones are there once.
  std::vector<PlannedStep::Program> iteration_;
  bool trains_ = false;  // This iteration has written a gradient or a parameter.
  PlannedStep step_;
  std::unordered_set<const void*> counted_;  // The cells whose bytes `step_` has.
  // The process's counts when the last iteration ended.
  int64_t reads_ = 0;
  std::map<std::string, int64_t> fallbacks_;
};

}  // namespace firesteel::detail::xla
