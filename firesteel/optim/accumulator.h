#pragma once

#include <ATen/core/Tensor.h>
#include <c10/util/FunctionRef.h>
#include <torch/ordered_dict.h>

#include <string>
#include <type_traits>

#include "firesteel/core/value.h"
#include "firesteel/optim/count.h"
#include "firesteel/optim/optimizer_ref.h"

namespace firesteel {

namespace detail {
class GradientExchange;
class OpenWindow;
class Sharing;
}  // namespace detail

struct AccumulatorOptions {
  /// The batches in a window.
  int64_t steps = 1;
  /// Computes no gradient for any other tensor, which saves time. Those of another accumulator's
  /// open window are left alone in any case.
  bool own_parameters_only = false;
  /// Under a launcher, makes a window that of all ranks' batches. It is so in any case for the
  /// parameters of an `auto_model`.
  bool across_ranks = false;
  /// Names under which the gradients are saved. Other parameters are saved by position.
  torch::OrderedDict<std::string, at::Tensor> named_parameters =
      torch::OrderedDict<std::string, at::Tensor>();
};

/// Sums the gradients of a window of batches, each weighted by its count, to those of one large
/// batch. No batch is weighted above 1 / steps on its way through the backward pass, so fp16
/// overflows no sooner than with equal batches. With one step, it is a plain `backward`.
class FIRESTEEL_API GradientAccumulator {
 public:
  explicit GradientAccumulator(OptimizerRef optimizer, AccumulatorOptions options = {});

  /// Frees the last window's gradients if a new window begins. `backward` does so too, but calling
  /// this before the forward pass lowers the peak of memory.
  void prepare();
  /// Adds the gradients of `loss`, a mean over `count` things. A batch of count 0 adds nothing,
  /// even if its loss is NaN. Returns whether the window is now full.
  bool backward(const at::Tensor& loss, const Count& count = 1, bool retain_graph = false);
  /// As `backward`, with gradients that are at hand: those of the loss divided by `steps`. They
  /// become the parameters' own. An undefined one adds nothing.
  bool add(at::TensorList parameters, at::TensorList gradients, const Count& count = 1);
  /// Closes the window, full or not, and makes the gradients its weighted mean. One that spans
  /// ranks waits here for the others.
  void close();
  /// Whether the last window counted anything, and so deserves a step. This is the one call that
  /// waits for a count made on the device.
  bool has_gradients() const;

  /// The batches in the open window.
  int64_t pending() const { return pending_; }
  /// Forgets the open window.
  void discard();

  Dict state_dict() const;
  void load_state_dict(const Dict& state);
  /// Joins the open windows of the ranks that this one takes over.
  static Dict merge_ranks(const Dict& first, const std::vector<Dict>& shares);

  /// For Firesteel's trainer, which passes on how its step is shared.
  void use(std::shared_ptr<const detail::Sharing> sharing) { sharing_ = std::move(sharing); }

 private:
  /// Adds the batch's gradients, times a weight, to the parameters'.
  using Pass = c10::function_ref<void(double weight)>;

  bool take(Pass pass, const Count& count, at::Device device);
  void choose_exchange();
  /// The count as a number. This waits for a count that is on a device.
  static double read(const Count& count);
  /// What a gradient of 1 stands for, in samples.
  double unit() const;
  void run_backward(const at::Tensor& loss, double weight, bool retain_graph) const;
  void run_backward_for_others(Pass pass);
  void add_counted_on_host(Pass pass, double count);
  void add_counted_on_device(Pass pass, const at::Tensor& count);
  void rescale(const Count& factor) const;
  std::vector<std::pair<std::string, at::Tensor>> named() const;

  OptimizerRef optimizer_;
  AccumulatorOptions options_;
  int64_t pending_ = 0;
  // The gradients hold the sum of gradient * count / (largest * steps). Both move to the device
  // when a count comes from there.
  Count largest_ = 0;
  Count total_ = 0;
  bool is_sum_ = false;
  std::shared_ptr<detail::OpenWindow> window_;          // Null unless batches are pending.
  std::shared_ptr<const detail::Sharing> sharing_;      // Null until `use` or the first window.
  std::shared_ptr<detail::GradientExchange> exchange_;  // Null unless the window spans ranks.
};

}  // namespace firesteel
