#pragma once

#include "firesteel/engine/engine.h"
#include "firesteel/train/forward.h"
#include "firesteel/train/training_core.h"

namespace firesteel {

/// The engine that the supervised factories return for their default batch and output.
using SupervisedEngine = Engine<torch::data::Example<>, SupervisedOutput>;

namespace detail {

template <class Options>
TrainingSettings settings_of(const Options& options) {
  return {options.device,
          options.deterministic,
          options.amp_mode,
          options.scaler,
          options.gradient_accumulation_steps,
          options.tail,
          options.clip_grad_norm,
          options.clip_grad_value,
          options.capture || options.check_capture,
          options.check_capture,
          options.channels_last,
          options.tune_cpu,
          options.keep_gradients,
          options.keep_y_pred};
}

template <class Model, class LossFn, class Options>
class TrainingStep {
 public:
  TrainingStep(Model model, OptimizerRef optimizer, LossFn loss_fn, Options options)
      : model_(std::move(model)),
        loss_fn_(std::move(loss_fn)),
        options_(std::move(options)),
        core_(std::make_shared<TrainingCore>(view_of(model_), std::move(optimizer),
                                             settings_of(options_))) {}

  void attach(EngineBase& engine) const { core_->attach(engine); }

  // Const, so that a lambda can capture the step and call it.
  template <class Batch>
  auto operator()(EngineBase& engine, const Batch& batch) const {
    core_->attach(engine);
    const auto inputs = prepare(options_, batch, core_->device());
    const auto& [x, y] = inputs;
    using Predicted = decltype(predict(options_, model_, x));
    auto shell = inputs;
    Parts parts = take_parts(shell);
    const size_t parts_of_x = count_parts(shell.first);
    core_->lay_out({parts.tensors.data(), parts_of_x});

    const auto forward = [&](at::TensorList tensors) -> Prediction {
      const auto given = with_parts(shell, tensors);
      auto y_pred = predict(options_, model_, given.first);
      at::Tensor loss = call_spread(loss_fn_, given.second, y_pred);
      const auto kept = std::make_shared<Predicted>(detached(std::move(y_pred)));
      return {std::move(loss), take_parts(*kept), kept};
    };
    const Prediction made =
        core_->step(engine, parts, forward, call_option(options_.count, kCountSamples, x, y));
    return call_option(
        options_.output_transform, kStandardOutput, detached(x), detached(y),
        with_parts(*static_cast<const Predicted*>(made.shell.get()), made.parts.tensors),
        made.loss);
  }

 private:
  static constexpr auto kCountSamples = [](const auto& x, const auto& y) -> Count {
    for (const at::Tensor& tensor : {first_tensor(y), first_tensor(x)}) {
      if (tensor.defined() && tensor.dim() > 0) return tensor.size(0);
    }
    return 1;
  };
  static constexpr auto kStandardOutput = [](const auto& /*x*/, const auto& y, const auto& y_pred,
                                             const at::Tensor& loss) {
    return SupervisedOutput{loss, first_tensor(y_pred), first_tensor(y)};
  };

  mutable Model model_;
  mutable LossFn loss_fn_;
  mutable Options options_;
  std::shared_ptr<TrainingCore> core_;
};

}  // namespace detail

/// The trainer's step, for an engine of your own: a callable of `(engine, batch)`.
template <class Model, class LossFn, class Options = TrainerOptions<>>
auto supervised_training_step(Model&& model, OptimizerRef optimizer, LossFn&& loss_fn,
                              Options options = {}) {
  return detail::TrainingStep(detail::hold(std::forward<Model>(model)), std::move(optimizer),
                              detail::hold(std::forward<LossFn>(loss_fn)), std::move(options));
}

/// An engine that minimizes `loss_fn(model(x), y)`. The model is an `nn::Module`, a `jit::Module`
/// or any callable, and keeps the training mode that it has.
template <class Batch = torch::data::Example<>, class Model, class LossFn,
          class Options = TrainerOptions<>>
auto create_supervised_trainer(Model&& model, OptimizerRef optimizer, LossFn&& loss_fn,
                               Options options = {}) {
  return make_engine<Batch>(
      supervised_training_step(std::forward<Model>(model), std::move(optimizer),
                               std::forward<LossFn>(loss_fn), std::move(options)));
}

}  // namespace firesteel
