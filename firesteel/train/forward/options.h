#pragma once

#include <torch/data/example.h>

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "firesteel/amp/autocast.h"
#include "firesteel/amp/grad_scaler.h"
#include "firesteel/checkpoint/modules/module_state.h"
#include "firesteel/core/supervised_output.h"
#include "firesteel/optim/accumulator.h"
#include "firesteel/parallel/sharing.h"

namespace firesteel {

/// What becomes of an epoch's last accumulation window when it is not full.
enum class Tail : uint8_t {
  flush,  ///< It takes its step before `epoch_completed`.
  carry,  ///< It goes on into the next epoch, and is dropped at the end of the run.
};

/// `false`, `true` for a scaler that the trainer makes, or a scaler of your own. By default the
/// trainer makes one for fp16.
struct ScalerOption {
  ScalerOption() = default;
  ScalerOption(bool make) : make(make) {}
  ScalerOption(std::shared_ptr<GradScaler> given) : make(false), given(std::move(given)) {}

  std::optional<bool> make;
  std::shared_ptr<GradScaler> given;
};

/// A bool that knows whether it was set. Until then it reads as `kUnset`, and the trainer chooses.
template <bool kUnset>
struct OptionalFlag {
  OptionalFlag() = default;
  OptionalFlag(bool value) : given(value) {}

  operator bool() const { return given.value_or(kUnset); }
  template <std::same_as<Value> T>
  operator T() const {
    return static_cast<bool>(*this);
  }
  OptionalFlag& operator|=(bool other) { return *this = other || *this; }
  OptionalFlag& operator&=(bool other) { return *this = other && *this; }

  std::optional<bool> given;
};

namespace detail {

// The types of the options' functions where a batch is an Example of two tensors.
using CountFn = std::function<Count(const at::Tensor& x, const at::Tensor& y)>;
using PrepareBatchFn = std::function<torch::data::Example<>(const torch::data::Example<>& batch,
                                                            c10::Device device, bool non_blocking)>;
using TensorFn = std::function<at::Tensor(const at::Tensor&)>;
using TrainerOutputFn = std::function<SupervisedOutput(
    const at::Tensor& x, const at::Tensor& y, const at::Tensor& y_pred, const at::Tensor& loss)>;
using EvaluatorOutputFn = std::function<SupervisedOutput(const at::Tensor& x, const at::Tensor& y,
                                                         const at::Tensor& y_pred)>;

}  // namespace detail

/// Bare braces, `{.device = device}`, serve as long as the functions work on single tensors. For
/// other types write `fs::TrainerOptions{...}`, and they are deduced.
template <class CountFn = detail::CountFn, class PrepareBatch = detail::PrepareBatchFn,
          class ModelFn = detail::TensorFn, class ModelTransform = detail::TensorFn,
          class OutputTransform = detail::TrainerOutputFn>
struct TrainerOptions {
  /// Where batches are moved; by default the model's device. The model is never moved.
  std::optional<c10::Device> device{};
  bool non_blocking = false;
  /// Restricts the step to LibTorch's deterministic algorithms.
  bool deterministic = false;
  AmpMode amp_mode = AmpMode::off;
  ScalerOption scaler{};
  int64_t gradient_accumulation_steps = 1;
  Tail tail = Tail::flush;
  std::optional<double> clip_grad_norm{};
  std::optional<double> clip_grad_value{};
  /// How many XLA devices share each batch, from the model's on, or `all_devices`. By default, what
  /// `firesteel launch --replicas` says, or else 1.
  std::optional<int64_t> replicas{};
  /// Records the step once for each shape of batch, and then replays it with no autograd. By
  /// default it is on for an exported model with its own loss or one of LibTorch's, and else off.
  OptionalFlag<false> capture{};
  /// Runs each captured step both ways, and throws if they differ. It implies `capture`.
  bool check_capture = false;
  /// Stores the model's weights and the inputs of four dimensions with their channels last.
  bool channels_last = false;
  /// On the CPU, the step keeps the memory that it frees, and uses Firesteel's kernels.
  bool tune_cpu = true;
  /// If false, the gradients are dropped as soon as the optimizer has used them.
  bool keep_gradients = true;
  /// If false, the tensors of `y_pred` are undefined in the step's output. By default they are
  /// kept, but for a language model's logits under `ModelLoss` that no metric reads.
  OptionalFlag<true> keep_y_pred{};
  /// `(x, y)` to how much the batch counts in its window. By default, what one of LibTorch's losses
  /// divides by, and for any other loss the length of `y`.
  CountFn count{};
  /// `(batch, device, non_blocking)` to `(x, y)`, as an Example, a pair, a tuple or a Dict.
  PrepareBatch prepare_batch{};
  /// `(model, x)` or `(x)` to the model's output. By default, `forward`.
  ModelFn model_fn{};
  /// The model's output to `y_pred`.
  ModelTransform model_transform{};
  /// `(x, y, y_pred, loss)`, all detached, to `state.output`.
  OutputTransform output_transform{};
};

/// The fields mean what they do in TrainerOptions.
template <class PrepareBatch = detail::PrepareBatchFn, class ModelFn = detail::TensorFn,
          class ModelTransform = detail::TensorFn,
          class OutputTransform = detail::EvaluatorOutputFn>
struct EvaluatorOptions {
  std::optional<c10::Device> device{};
  bool non_blocking = false;
  bool deterministic = false;
  AmpMode amp_mode = AmpMode::off;
  std::optional<int64_t> replicas{};
  /// The modules that a model which is a lambda calls. They are put in evaluation mode.
  std::vector<ModuleRef> modules{};
  /// Refuses a lambda that drops out, or changes a buffer. Turn it off for Monte Carlo dropout.
  bool check_mode = true;
  /// By default it is on for an exported model with no `model_fn` or `model_transform`.
  OptionalFlag<false> capture{};
  bool channels_last = false;
  bool tune_cpu = true;
  PrepareBatch prepare_batch{};
  ModelFn model_fn{};
  ModelTransform model_transform{};
  /// `(x, y, y_pred)` to `state.output`.
  OutputTransform output_transform{};
};

}  // namespace firesteel
