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
        core_(view_of(model_), {options_.device, options_.amp_mode, options_.deterministic,
                                options_.replicas, options_.modules,
                                options_.check_mode && (view_of(model_).is_callable() ||
                                                        is_given(options_.model_fn))}) {}

  void attach(EngineBase& engine) const { core_.attach(engine); }

  // Const, so that a lambda can capture the step and call it.
  template <class Batch>
  auto operator()(EngineBase& engine, const Batch& batch) const {
    const std::optional<c10::Device> device = core_.device(engine.state());
    auto inputs = prepare(options_, batch, device, core_.sharing());
    const auto& x = inputs.first;
    std::optional<decltype(predict(options_, model_, x, core_.sharing()))> y_pred;
    c10::SmallVector<at::Tensor, 4> tensors;
    for_each_tensor(x, [&](const at::Tensor& tensor) { tensors.push_back(tensor); });
    core_.step(tensors, [&] { y_pred = predict(options_, model_, x, core_.sharing()); });
    if (engine.is_shared()) EvaluationCore::count_samples(engine, samples_of(batch, inputs));
    engine.state().has_several_heads =
        !is_given(options_.output_transform) &&
        (has_several_tensors(*y_pred) || has_several_tensors(inputs.second));
    return call_option(options_.output_transform, kStandardOutput, x, inputs.second, *y_pred);
  }

 private:
  static constexpr auto kStandardOutput = [](const auto& /*x*/, const auto& y, const auto& y_pred) {
    return SupervisedOutput{.y_pred = first_tensor(y_pred), .y = first_tensor(y)};
  };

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
  auto engine = make_engine<Batch>(
      supervised_evaluation_step(std::forward<Model>(model), std::move(options)));
  metrics.attach(engine);
  return engine;
}

}  // namespace firesteel
