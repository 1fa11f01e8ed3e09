#include "firesteel/train/tracking.h"

#include <ATen/ATen.h>

#include "firesteel/checkpoint/saved_objects.h"
#include "firesteel/engine/access.h"
#include "firesteel/optim/gradients.h"

namespace firesteel::detail {
namespace {

AnyStateful window_of(const std::shared_ptr<StepState>& step) {
  const auto save = [step] {
    Dict state = step->accumulator.state_dict();
    state["kind"] = "window";
    state["scale"] = step->scaler ? Value(step->scaler->get_scale()) : Value();
    state["counts_samples"] = step->counts_samples;
    return state;
  };
  const auto load = [step](const Dict& state) {
    step->accumulator.load_state_dict(state);
    step->counts_samples = step->accumulator.pending() > 0 &&
                           (!state.contains("counts_samples") || state.get<bool>("counts_samples"));
    if (step->accumulator.pending() == 0) return;
    // The program may have gained or lost its scaler since.
    const double saved = state.at("scale").is_null() ? 1 : state.get<double>("scale");
    const double factor = (step->scaler ? step->scaler->get_scale() : 1) / saved;
    if (factor == 1) return;
    const at::NoGradGuard no_grad;
    for (const auto& list : gradient_lists(parameters_of(*step->optimizer)))
      at::_foreach_mul_(list, factor);
  };
  return {save, load, GradientAccumulator::merge_ranks};
}

AnyStateful rest_of(const std::shared_ptr<StepState>& step) {
  const auto save = [step] {
    Dict copies;
    size_t position = 0;
    for (const at::Tensor& parameter : parameters_of(*step->optimizer)) {
      const std::string name = concat('#', position++);
      if (const at::Tensor copy = step->wide.float32_copy(parameter); copy.defined())
        copies[name] = copy;
    }
    Dict state{{"callables", step->callables.state_dict()}, {"float32", std::move(copies)}};
    if (step->shapes) state["captured shapes"] = step->shapes->state_dict();
    return state;
  };
  const auto load = [step](const Dict& state) {
    size_t position = 0;
    for (const at::Tensor& parameter : parameters_of(*step->optimizer)) {
      const Value* copy = state.get<Dict>("float32").find(concat('#', position++));
      const bool fits = copy != nullptr && copy->as<at::Tensor>().sizes() == parameter.sizes();
      step->wide.set_float32_copy(parameter, fits ? copy->as<at::Tensor>() : at::Tensor());
    }
    step->callables.load_state_dict(state.get<Dict>("callables"));
    if (step->shapes && state.contains("captured shapes"))
      step->shapes->load_state_dict(state.get<Dict>("captured shapes"));
  };
  return {save, load};
}

Dict describe_settings(const TrainingSettings& settings) {
  const auto limit = [](std::optional<double> value) {
    return value ? Value(*value) : Value("none");
  };
  return {{"amp_mode", settings.amp_mode == AmpMode::off    ? "off"
                       : settings.amp_mode == AmpMode::bf16 ? "bf16"
                                                            : "fp16"},
          {"gradient_accumulation_steps", settings.accumulation_steps},
          {"tail", settings.tail == Tail::flush ? "flush" : "carry"},
          {"clip_grad_norm", limit(settings.clip_grad_norm)},
          {"clip_grad_value", limit(settings.clip_grad_value)}};
}

}  // namespace

void track_training(EngineBase& engine, const std::shared_ptr<StepState>& step,
                    const TrainingSettings& settings) {
  SavedObjects objects;
  if (step->model.module) objects.emplace_back("model", ModuleRef(step->model.module));
  if (step->model.script) objects.emplace_back("model", ModuleRef(*step->model.script));
  objects.emplace_back("optimizer", step->optimizer);
  track(engine, objects);
  if (step->scaler) track_state(engine, "scaler", step->scaler);
  track_state(engine, "accumulator", window_of(step));
  track_state(engine, "step", rest_of(step),
              {.settings = [described = describe_settings(settings)] { return described; },
               .is_optional = true});
}

}  // namespace firesteel::detail
