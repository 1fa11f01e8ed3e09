#pragma once

#include <c10/util/FunctionRef.h>
#include <torch/optim/optimizer.h>

#include <array>
#include <optional>
#include <vector>

namespace firesteel::detail {

enum class UpdateRule : uint8_t { sgd, adam, adamw, adagrad };

/// The next step of a fused optimizer, as calls of ATen's `_fused_*` operators. The optimizer's own
/// `step` launches them. A captured step traces them once, and then gives its graph their `rates`.
class FusedUpdate {
 public:
  /// Steps the parameters for which `is_stepped` holds, and makes their state if they have none.
  /// It is asked about each parameter of each group, in order.
  FusedUpdate(torch::optim::Optimizer& optimizer, UpdateRule rule,
              c10::function_ref<bool(const at::Tensor&)> is_stepped);

  /// The update if it is all that `optimizer.step()` would do, and otherwise nothing.
  /// `has_gradient` has one entry for each of the optimizer's parameters.
  static std::optional<FusedUpdate> for_graph(torch::optim::Optimizer& optimizer,
                                              const std::vector<bool>& has_gradient,
                                              c10::Device device);

  /// Calls the operators, with the gradients that the parameters have now. They read
  /// `changing_rates` from `numbers`, if given. They change nothing if `skips`, a float32 scalar on
  /// the device, is 1.
  void launch(at::TensorList numbers = {}, const at::Tensor& skips = {}) const;
  /// Records in the optimizer, and for autograd, that the step has been taken.
  void count_step() const;
  /// Takes `count_step` back, for a step that was skipped after all.
  void uncount_step() const;

  /// The real numbers that `launch` passes, in their order: steps, learning rates and the like.
  std::vector<double> rates() const;
  /// All else that decides what `launch` does. Two updates with one signature are one graph.
  std::vector<int64_t> signature() const;

  /// The rates that the operators can read from the device: each call's step and learning rate.
  std::vector<double> changing_rates() const;
  /// All else that decides the kernels and their arguments, down to the addresses.
  std::vector<int64_t> kernel_key() const;

 private:
  using Tensors = std::vector<at::Tensor>;

  /// One call: parameters of one group, device and type, all at the same step.
  struct FusedCall {
    const torch::optim::OptimizerOptions* options;
    /// Counted from 1. For SGD it is 1 where dampened momentum is new, and otherwise 0.
    int64_t step;
    Tensors parameters;
    std::array<Tensors, 3> state;
  };

  template <class Rate>
  void launch_call(const FusedCall& call, const at::Tensor& step, const Rate& lr,
                   const std::optional<at::Tensor>& skips) const;
  FusedCall& join(const torch::optim::OptimizerParamGroup& group, const at::Tensor& parameter,
                  int64_t step);
  void add(torch::optim::Optimizer& optimizer, const torch::optim::OptimizerParamGroup& group,
           const at::Tensor& parameter);

  UpdateRule rule_;
  std::vector<FusedCall> calls_;
  size_t first_of_group_ = 0;  // The first of `calls_` for the group that is being added.
  c10::SmallVector<int64_t*, 32> counters_;
};

}  // namespace firesteel::detail
