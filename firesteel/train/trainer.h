#pragma once

#include "firesteel/engine/engine.h"
#include "firesteel/optim/loss_reader.h"
#include "firesteel/train/forward/forward.h"
#include "firesteel/train/forward/outline.h"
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
          options.keep_y_pred,
          options.replicas};
}

/// The user's model, loss and options, and the forward pass that they make.
template <class Model, class LossFn, class Options>
struct TrainingFunctions {
  template <class Inputs>
  Prediction forward(Inputs inputs, const Sharing& sharing, bool wants_count) {
    auto y_pred = predict(options, model, inputs.first, sharing);
    auto [loss, count, is_second_call] =
        reader.read([&]() -> at::Tensor { return call_spread(loss_fn, inputs.second, y_pred); },
                    if_tensor(y_pred), if_tensor(inputs.second), wants_count);
    const auto kept = std::make_shared<decltype(y_pred)>(detached(std::move(y_pred)));
    return {std::move(loss), take_parts(*kept), kept, std::move(count), is_second_call};
  }

  /// A forward pass on the batch of an outline. A step learns its batch's type only when it is
  /// called, and a checkpoint is loaded before that. So each type that the program calls it with
  /// has put its function in this list, when the program started.
  using Rehearsal = void (*)(TrainingFunctions&, const Value&, std::optional<c10::Device>);
  static std::vector<Rehearsal>& rehearsals() {
    static std::vector<Rehearsal> all;
    return all;
  }

  template <class Inputs>
  static void rehearse_as(TrainingFunctions& self, const Value& outline,
                          std::optional<c10::Device> device) {
    if constexpr (std::default_initializable<Inputs>) {
      Inputs inputs;
      fill_from_outline(inputs, outline);
      self.forward(convert_tensor(std::move(inputs), device.value_or(c10::kCPU)),
                   *choose_sharing(self.options.replicas, device), false);
    }
  }

  template <class Inputs>
  static inline const bool kRehearses = (rehearsals().push_back(&rehearse_as<Inputs>), true);

  void rehearse(const Value& outline, std::optional<c10::Device> device) {
    for (const Rehearsal& rehearsal : rehearsals()) {
      try {
        return rehearsal(*this, outline, device);
      } catch (const Error&) {
        if (&rehearsal == &rehearsals().back()) throw;
      }
    }
  }

  Model model;
  LossFn loss_fn;
  Options options;
  LossReader reader{};
};

template <class Model, class LossFn, class Options>
class TrainingStep {
 public:
  TrainingStep(Model model, OptimizerRef optimizer, LossFn loss_fn, Options options)
      : functions_(std::make_shared<Functions>(
            Functions{std::move(model), std::move(loss_fn), std::move(options)})) {
    const ModelView view = view_of(functions_->model);
    TrainingSettings settings = settings_of(functions_->options);
    settings.has_callables = view.is_callable() || view_of(functions_->loss_fn).is_callable() ||
                             is_given(functions_->options.model_fn) ||
                             is_given(functions_->options.model_transform);
    core_ = std::make_shared<TrainingCore>(
        view, std::move(optimizer), std::move(settings),
        [functions = functions_](const Value& outline, std::optional<c10::Device> device) {
          functions->rehearse(outline, device);
        });
  }

  void attach(EngineBase& engine) const { core_->attach(engine); }

  // Const, so that a lambda can capture the step and call it.
  template <class Batch>
  auto operator()(EngineBase& engine, const Batch& batch) const {
    core_->attach(engine);
    Options& options = functions_->options;
    const auto inputs = prepare(options, batch, core_->device(), core_->sharing());
    const auto& [x, y] = inputs;
    using Predicted = decltype(predict(options, functions_->model, x, core_->sharing()));
    auto shell = inputs;
    static_cast<void>(&Functions::template kRehearses<decltype(shell)>);
    Parts parts = take_parts(shell);
    const size_t parts_of_x = count_parts(shell.first);
    core_->lay_out({parts.tensors.data(), parts_of_x});

    const auto forward = [&](at::TensorList tensors) {
      return functions_->forward(with_parts(shell, tensors), core_->sharing(),
                                 !is_given(options.count) && core_->needs_count());
    };
    const Prediction made =
        core_->step(engine, parts, forward, call_option(options.count, kCountSamples, x, y),
                    [&] { return batch_outline(inputs); });
    const auto y_pred =
        with_parts(*static_cast<const Predicted*>(made.shell.get()), made.parts.tensors);
    engine.state().has_several_heads = !is_given(options.output_transform) &&
                                       (has_several_tensors(y_pred) || has_several_tensors(y));
    return call_option(options.output_transform, kStandardOutput, detached(x), detached(y), y_pred,
                       made.loss);
  }

 private:
  using Functions = TrainingFunctions<Model, LossFn, Options>;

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

  std::shared_ptr<Functions> functions_;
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
