#pragma once

#include "firesteel/engine/engine.h"
#include "firesteel/metrics/model_loss.h"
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

template <class LossFn>
inline constexpr LossPlace kPlaceOf =
    std::same_as<LossFn, ModelLoss> ? LossPlace::in_model : LossPlace::outside;

/// What a loss function is given as `y_pred`.
template <class Model, class LossFn, class Options, class Inputs>
using LossInputOf = decltype(output_for<AsLoss<LossFn, typename Inputs::second_type>, Model>(
    std::declval<PredictionOf<LossPlace::outside, Model, Options, Inputs>>()));

template <class Model, class LossFn, class Options, class Batch>
consteval Misfit misfit_of_training() {
  constexpr Misfit kOfModel = misfit_of_model<kPlaceOf<LossFn>, Model, Options, Batch>();
  if constexpr (kOfModel != Misfit::none || std::same_as<LossFn, ModelLoss>) {
    return kOfModel;
  } else {
    using Inputs = InputsOf<Model, Options, Batch>;
    using Y = typename Inputs::second_type;
    using Predicted = LossInputOf<Model, LossFn, Options, Inputs>;
    if constexpr (can_spread<LossFn, Y, Predicted>()) {
      using Result = decltype(call_spread(std::declval<LossFn&>(), std::declval<Y>(),
                                          std::declval<Predicted>()));
      return std::convertible_to<Result, at::Tensor> ? Misfit::none : Misfit::loss;
    } else {
      return Misfit::loss;
    }
  }
}

/// The user's model, loss and options, and the forward pass that they make.
template <class Model, class LossFn, class Options>
struct TrainingFunctions {
  /// With the model's own loss: `y_pred`, if an `output_transform` needs it, and a summary.
  template <class Inputs>
  using Summarized =
      std::pair<std::optional<PredictionOf<LossPlace::in_model, Model, Options, Inputs>>, Dict>;

  template <class Inputs>
  Prediction forward(Inputs inputs, const Sharing& sharing, bool wants_count,
                     MetricNeeds needs = {}) {
    auto& x = inputs.first;
    auto& y = inputs.second;
    if constexpr (std::same_as<LossFn, ModelLoss>) {
      const bool is_shown = is_given(options.output_transform);
      Summarized<Inputs> made;
      OutputReading reading = read_outputs(
          [&] {
            Dict named;
            auto y_pred = predict<LossPlace::in_model>(options, model, inputs, &named);
            if (is_shown) made.first.emplace(detached(std::move(y_pred)));
            return named;
          },
          {.loss = loss_fn.name,
           .y = first_tensor(y),
           .samples = samples_in(x, y),
           .wants_count = !is_given(options.count) && (wants_count || needs.losses),
           .has_own_prediction = is_given(options.model_transform),
           .keeps_prediction = options.keep_y_pred && !is_shown,
           .keeps_token_scores = options.keep_y_pred.given || needs.prediction});
      made.second = std::move(reading.summary);
      if (made.first && !options.keep_y_pred)
        for_each_tensor(made.first, [](at::Tensor& tensor) { tensor.reset(); });
      const auto kept = std::make_shared<decltype(made)>(split_like(x, sharing, std::move(made)));
      return {std::move(reading.loss), take_parts(*kept), kept,
              wants_count ? std::move(reading.count) : std::nullopt};
    } else {
      using Y = typename Inputs::second_type;
      if constexpr (std::same_as<Inputs, std::pair<Dict, at::Tensor>> &&
                    kIsOptionalFn<decltype(options.prepare_batch)>) {
        require_target(x, y);
      }
      auto y_pred = split_like(x, sharing,
                               output_for<AsLoss<LossFn, Y>, Model>(
                                   predict<LossPlace::outside>(options, model, inputs)));
      auto [loss, count, is_second_call] =
          reader.read([&]() -> at::Tensor { return call_spread(loss_fn, y, y_pred); },
                      if_tensor(y_pred), if_tensor(y), wants_count);
      const auto kept = std::make_shared<decltype(y_pred)>(detached(std::move(y_pred)));
      return {std::move(loss), take_parts(*kept), kept, std::move(count), is_second_call};
    }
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
    core_ = std::make_shared<TrainingCore>(
        view, std::move(optimizer), settings_for(view),
        [functions = functions_](const Value& outline, std::optional<c10::Device> device) {
          functions->rehearse(outline, device);
        });
  }

  template <class Batch>
  using Check = FitCheck<misfit_of_training<Model, LossFn, Options, Batch>(), Model, Batch>;

  void attach(EngineBase& engine) const { core_->attach(engine); }
  void own_iterations() const { core_->own_iterations(); }

  // Const, so that a lambda can capture the step and call it.
  template <class Batch>
  auto operator()(EngineBase& engine, const Batch& batch) const {
    static_cast<void>(sizeof(Check<Batch>));
    if constexpr (misfit_of_training<Model, LossFn, Options, Batch>() == Misfit::none) {
      core_->attach(engine);
      return step(engine, prepare<IsFixed<Model>>(functions_->options, batch, core_->device(),
                                                  core_->sharing()));
    } else {
      return SupervisedOutput();
    }
  }

 private:
  using Functions = TrainingFunctions<Model, LossFn, Options>;
  static constexpr bool kHasOwnLoss = std::same_as<LossFn, ModelLoss>;

  TrainingSettings settings_for(const ModelView& view) const {
    const Options& options = functions_->options;
    const LossFn& loss_fn = functions_->loss_fn;
    TrainingSettings settings = settings_of(options);
    settings.keep_y_pred |= kHasOwnLoss;  // `forward` then drops it, and keeps the rest.
    settings.has_callables = view.is_callable() ||
                             (!kHasOwnLoss && view_of(loss_fn).is_callable()) ||
                             is_given(options.model_fn) || is_given(options.model_transform);
    if constexpr (IsFixed<Model>) {
      if constexpr (requires { loss_fn->options; }) {
        const auto& loss = *loss_fn;
        if (is_builtin_loss(typeid(loss))) settings.loss_bytes = std::as_bytes(std::span(&loss, 1));
      }
      settings.captures_by_default = !options.capture.given && !options.check_capture &&
                                     !settings.has_callables &&
                                     (kHasOwnLoss || !settings.loss_bytes.empty());
      settings.capture |= settings.captures_by_default;
    }
    return settings;
  }

  template <class Inputs>
  auto step(EngineBase& engine, const Inputs& inputs) const {
    Options& options = functions_->options;
    const auto& [x, y] = inputs;
    auto shell = inputs;
    static_cast<void>(&Functions::template kRehearses<Inputs>);
    Parts parts = take_parts(shell);
    core_->lay_out({parts.tensors.data(), count_parts(shell.first)});
    const MetricNeeds needs = kHasOwnLoss ? metric_needs(engine) : MetricNeeds();
    if (kHasOwnLoss) parts.structure.append({needs.prediction, needs.losses});

    const auto forward = [&](at::TensorList tensors) {
      return functions_->forward(with_parts(shell, tensors), core_->sharing(),
                                 !is_given(options.count) && core_->needs_count(), needs);
    };
    const Count count = call_option(options.count, kCountSamples, x, y);
    const Prediction made =
        core_->step(engine, parts, forward, count, [&] { return batch_outline(inputs); });
    const at::Tensor target = detached(first_tensor(y));
    const auto output_of = [&](const SupervisedOutput& standard, const auto& y_pred) {
      return make_output<Model>(options.output_transform, standard, detached(inputs.first),
                                detached(inputs.second), y_pred, made.loss);
    };
    if constexpr (kHasOwnLoss) {
      using Made = typename Functions::template Summarized<Inputs>;
      auto [y_pred, summary] =
          with_parts(*static_cast<const Made*>(made.shell.get()), made.parts.tensors);
      engine.state().has_several_heads = false;
      SupervisedOutput standard = standard_output(
          engine, {std::move(summary), inputs_for_metrics(x), target, made.loss, count});
      if constexpr (kIsOptionalFn<decltype(options.output_transform)>) {
        if (!y_pred) return standard;
      }
      return output_of(standard, y_pred.value());
    } else {
      using Made = LossInputOf<Model, LossFn, Options, Inputs>;
      const Made y_pred =
          with_parts(*static_cast<const Made*>(made.shell.get()), made.parts.tensors);
      engine.state().has_several_heads =
          !is_given(options.output_transform) &&
          (has_several_heads<Model>(y_pred) || has_several_tensors(y));
      SupervisedOutput standard{made.loss, first_tensor(y_pred), target};
      if constexpr (std::same_as<Made, Dict>) standard.y_pred = prediction_in(y_pred);
      if constexpr (std::same_as<typename Inputs::first_type, Dict>)
        standard = standard_output(engine, {{{"y_pred", standard.y_pred}}, x, target, made.loss});
      return output_of(standard, y_pred);
    }
  }

  static constexpr auto kCountSamples = [](const auto& x, const auto& y) -> Count {
    return samples_in(x, y);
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

/// An engine that minimizes `loss_fn(model(x), y)`, or with `ModelLoss()` the loss that the model
/// returns. The model is an `nn::Module`, a `jit::Module` or any callable, and keeps the training
/// mode that it has.
template <class Batch = torch::data::Example<>, class Model, class LossFn,
          class Options = TrainerOptions<>>
auto create_supervised_trainer(Model&& model, OptimizerRef optimizer, LossFn&& loss_fn,
                               Options options = {}) {
  auto step = supervised_training_step(std::forward<Model>(model), std::move(optimizer),
                                       std::forward<LossFn>(loss_fn), std::move(options));
  static_cast<void>(sizeof(typename decltype(step)::template Check<Batch>));
  step.own_iterations();
  return make_engine<Batch>(std::move(step));
}

}  // namespace firesteel
