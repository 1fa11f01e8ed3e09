#pragma once

#include "firesteel/engine/engine.h"
#include "firesteel/metrics/metric.h"
#include "firesteel/train/evaluation_core.h"
#include "firesteel/train/forward/forward.h"

namespace firesteel {
namespace detail {

template <class Model, class Options>
class EvaluationStep {
 public:
  EvaluationStep(Model model, Options options)
      : model_(std::move(model)),
        options_(std::move(options)),
        core_(view_of(model_), settings()) {}

  void attach(EngineBase& engine) const { core_.attach(engine); }

  template <class Batch>
  using Check = FitCheck<misfit_of_model<LossPlace::either, Model, Options, Batch>(), Model, Batch>;

  // Const, so that a lambda can capture the step and call it.
  template <class Batch>
  auto operator()(EngineBase& engine, const Batch& batch) const {
    static_cast<void>(sizeof(Check<Batch>));
    if constexpr (misfit_of_model<LossPlace::either, Model, Options, Batch>() == Misfit::none) {
      const std::optional<c10::Device> device = core_.device(engine.state());
      auto inputs = prepare<IsFixed<Model>>(options_, batch, device, core_.sharing());
      auto output = step(engine, inputs);
      if (engine.is_shared()) EvaluationCore::count_samples(engine, samples_of(batch, inputs));
      return output;
    } else {
      return SupervisedOutput();
    }
  }

 private:
  EvaluationSettings settings() const {
    const bool is_fixed =
        IsFixed<Model> && !is_given(options_.model_fn) && !is_given(options_.model_transform);
    return {.device = options_.device,
            .amp_mode = options_.amp_mode,
            .deterministic = options_.deterministic,
            .replicas = options_.replicas,
            .modules = options_.modules,
            .check_mode = options_.check_mode &&
                          (view_of(model_).is_callable() || is_given(options_.model_fn)),
            .capture = options_.capture.given,
            .is_fixed = is_fixed,
            .channels_last = options_.channels_last,
            .tune_cpu = options_.tune_cpu};
  }

  // `y_pred`, and with `is_watched` a summary of the model's outputs.
  template <class Inputs>
  auto forward(const Inputs& inputs, bool is_watched) const {
    const auto& x = inputs.first;
    std::pair<std::optional<PredictionOf<LossPlace::either, Model, Options, Inputs>>, Dict> made;
    const auto run = [&](Dict* named) {
      made.first.emplace(split_like(x, core_.sharing(),
                                    predict<LossPlace::either>(options_, model_, inputs, named)));
    };
    const auto model = [&] {
      Dict named;
      run(&named);
      return named;
    };
    if (is_watched) {
      const OutputRequest request{.y = first_tensor(inputs.second),
                                  .samples = samples_in(x, inputs.second),
                                  .has_own_prediction = is_given(options_.model_transform)};
      made.second = split_like(x, core_.sharing(), read_outputs(model, request).summary);
    } else {
      run(nullptr);
    }
    return made;
  }

  template <class Inputs>
  auto step(EngineBase& engine, const Inputs& inputs) const {
    const auto& x = inputs.first;
    const auto& y = inputs.second;
    using Predicted = PredictionOf<LossPlace::either, Model, Options, Inputs>;
    constexpr bool kNamesOutputs =
        std::same_as<Predicted, Dict> ||
        std::same_as<decltype(run_model<LossPlace::either>(options_, model_, x, y)), Dict>;
    // A model of one tensor is watched only for a metric that takes this tensor as the loss.
    const bool is_watched = kNamesOutputs || metric_needs(engine).losses;
    const int64_t samples = samples_in(x, y);
    auto [y_pred, summary] = call_in_parts(
        inputs, [&](const Inputs& given) { return forward(given, is_watched); },
        [&](Parts& parts, ForwardPass pass) {
          parts.structure.push_back(is_watched);
          auto only_x = x;
          return core_.step(parts, count_parts(only_x), pass);
        });
    engine.state().has_several_heads =
        !is_given(options_.output_transform) &&
        (has_several_heads<Model>(*y_pred) || has_several_tensors(y));
    SupervisedOutput standard{.y_pred = first_tensor(*y_pred), .y = first_tensor(y)};
    if (is_watched || std::same_as<typename Inputs::first_type, Dict>) {
      if (!is_watched) summary["y_pred"] = standard.y_pred;
      standard = standard_output(
          engine, {std::move(summary), inputs_for_metrics(x), standard.y, {}, samples});
    }
    return make_output<Model>(options_.output_transform, standard, x, y, *y_pred);
  }

  // It takes the tensors as they came where it can, since those are usually on the host.
  template <class Batch, class Inputs>
  Parts samples_of(const Batch& batch, Inputs& inputs) const {
    Parts parts;
    walk_parts(inputs, parts, [](at::Tensor& /*tensor*/) {});
    const auto collect = [&](const at::Tensor& tensor) { parts.tensors.push_back(tensor); };
    if (is_given(options_.prepare_batch)) {
      for_each_tensor(inputs, collect);
    } else {
      for_each_tensor(batch, collect);
    }
    return parts;
  }

  mutable Model model_;
  mutable Options options_;
  mutable EvaluationCore core_;
};

}  // namespace detail

/// The evaluator's step, for an engine of your own: a callable of `(engine, batch)`.
template <class Model, class Options = EvaluatorOptions<>>
auto supervised_evaluation_step(Model&& model, Options options = {}) {
  return detail::EvaluationStep(detail::hold(std::forward<Model>(model)), std::move(options));
}

/// An engine that runs `model` in evaluation mode with no gradients, and computes `metrics`. After
/// each step, every submodule is back in the mode that it had.
template <class Batch = torch::data::Example<>, class Model, class Options = EvaluatorOptions<>>
auto create_supervised_evaluator(Model&& model, const MetricSet& metrics = {},
                                 Options options = {}) {
  auto step = supervised_evaluation_step(std::forward<Model>(model), std::move(options));
  static_cast<void>(sizeof(typename decltype(step)::template Check<Batch>));
  auto engine = make_engine<Batch>(std::move(step));
  metrics.attach(engine);
  return engine;
}

}  // namespace firesteel
