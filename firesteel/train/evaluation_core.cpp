#include "firesteel/train/evaluation_core.h"

#include <c10/util/ScopeExit.h>

#include <list>

#include "firesteel/backends/cpu/kept_memory.h"
#include "firesteel/backends/cpu/tuned_scope.h"
#include "firesteel/distributed/hosts.h"
#include "firesteel/distributed/ranks.h"
#include "firesteel/engine/access.h"
#include "firesteel/train/capture/forward_capturer.h"
#include "firesteel/train/data_parallel.h"
#include "firesteel/train/determinism.h"
#include "firesteel/train/forward/channels_last.h"
#include "firesteel/train/forward/mode_watch.h"

namespace firesteel::detail {
namespace {

constexpr std::string_view kEvaluator = "create_supervised_evaluator";

// The hosts must record alike, so what one of them evaluates alone stays out of the recordings.
bool is_on_one_host() { return works_apart_from_hosts() && distributed::get_world_size() == 1; }

// A replay rounds differently from an uncaptured step, so a run that is resumed in its middle must
// know which shapes it had admitted.
void track_shapes(EngineBase& engine, const std::shared_ptr<capture::ForwardCapturer>& capturer) {
  track_state(engine, "evaluated shapes",
              {.state_dict = [capturer] { return capturer->shapes().state_dict(); },
               .load_state_dict =
                   [capturer](const Dict& state) { capturer->shapes().load_state_dict(state); }},
              {.identity = capturer.get(),
               .is_in_use =
                   [&state = engine.state()] {
                     const bool has_ended = state.iteration_in_epoch == state.epoch_length &&
                                            state.epoch == state.max_epochs;
                     return state.iteration > 0 && !has_ended;
                   },
               .is_optional = true});
}

}  // namespace

EvaluationCore::EvaluationCore(ModelView model, EvaluationSettings settings)
    : models_(views_of(std::move(model), settings.modules)), settings_(std::move(settings)) {
  settle_model();
  capture::ForwardSettings of_capture{.subject = "the evaluator's step",
                                      .capture = settings_.capture,
                                      .is_fixed = settings_.is_fixed,
                                      .is_tuned = settings_.tune_cpu};
  if (of_capture.captures())
    capturer_ = std::make_shared<capture::ForwardCapturer>(models_, std::move(of_capture));
}

void EvaluationCore::attach(EngineBase& engine) const {
  EngineAccess::loop(engine).evaluates = true;
  share_evaluation(engine, models_, sharing_, device_);
  if (capturer_) track_shapes(engine, capturer_);

  // Between its runs an evaluator keeps no memory, since the program then does other work.
  const auto keeper = std::make_shared<std::optional<cpu::MemoryKeeper>>();
  const auto keep = [keeper] {
    if (!*keeper) keeper->emplace();
  };
  const auto give_back = [keeper, capturer = capturer_] {
    if (capturer) capturer->lend_memory();
    keeper->reset();
  };
  if (settings_.tune_cpu && device_.value_or(c10::kCPU).is_cpu())
    engine.on(events::started, keep, {"evaluator"});
  engine.on(events::completed, give_back, {"evaluator", Order::first});
}

void EvaluationCore::count_samples(const EngineBase& engine, const Parts& batch) {
  note_samples(engine, batch);
}

void EvaluationCore::settle_model() {
  const std::optional<c10::Device> before = device_;
  device_ = models_[models_[0].is_callable() && models_.size() > 1 ? 1 : 0].find_device(
      kEvaluator, settings_.device);
  if (!sharing_ || device_ != before) sharing_ = choose_sharing(settings_.replicas, device_);
  if (!settings_.channels_last) return;
  for (const ModelView& model : models_) store_channels_last(model.named_parameters().values());
}

std::optional<c10::Device> EvaluationCore::device(const StateBase& state) {
  if (state.iteration <= 1) {
    settle_model();
    checks_next_ = true;
    if (capturer_ && !is_on_one_host()) capturer_->begin_run();
  }
  return device_;
}

Prediction EvaluationCore::step(Parts& batch, size_t inputs, ForwardPass forward) {
  const at::NoGradGuard no_grad;
  // The last first, since a module may be part of an earlier one.
  std::list<EvaluationMode> modes;
  const auto restore = c10::make_scope_exit([&] {
    while (!modes.empty()) modes.pop_back();
  });
  for (const ModelView& model : models_) modes.emplace_back(model);
  std::optional<DeterministicScope> deterministic;
  if (settings_.deterministic) deterministic.emplace();
  const c10::Device device = device_ ? *device_ : device_of_first(batch.tensors);
  std::optional<Autocast> autocast;
  if (settings_.amp_mode != AmpMode::off) autocast.emplace(device, settings_.amp_mode);
  const cpu::TunedScope tuned(settings_.tune_cpu && device.is_cpu());
  if (settings_.channels_last) copy_channels_last({batch.tensors.data(), inputs});

  const auto watched = [&](at::TensorList tensors) { return run_watched(tensors, forward); };
  if (!capturer_ || is_on_one_host()) return watched(batch.tensors);
  capturer_->follow_models();
  return capturer_->run(batch, device, watched);
}

Prediction EvaluationCore::run_watched(at::TensorList tensors, ForwardPass forward) {
  if (!settings_.check_mode || !checks_next_) return forward(tensors);
  ModeWatch watch;
  Prediction made = forward(tensors);
  const std::string sign = watch.finish(tensors, models_.size() == 1 && models_[0].is_callable());
  checks_next_ = !sign.empty();
  if (sign.empty()) return made;
  fail(kEvaluator, "the model ", sign,
       ", as modules do in training mode, and a function hides them from the evaluator;",
       " name them, as in {.modules = {model}}, or if that is meant, set .check_mode = false");
}

}  // namespace firesteel::detail
