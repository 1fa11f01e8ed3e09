#include "firesteel/train/training_core.h"

#include <c10/util/ScopeExit.h>
#include <torch/optim/lbfgs.h>

#include "firesteel/devices/properties.h"
#include "firesteel/optim/clip.h"
#include "firesteel/train/determinism.h"
#include "firesteel/train/tracking.h"

namespace firesteel::detail {
namespace {

constexpr std::string_view kTrainer = "create_supervised_trainer";

void check_settings(const TrainingSettings& settings, bool needs_closure) {
  const bool has_scaler = settings.scaler.make || settings.scaler.given;
  if (settings.accumulation_steps < 1) {
    fail(kTrainer, "expected gradient_accumulation_steps of at least 1, got ",
         settings.accumulation_steps);
  }
  if (has_scaler && settings.amp_mode == AmpMode::off) {
    fail(kTrainer, "a scaler needs AMP, but amp_mode is off; set .amp_mode = AmpMode::fp16");
  }
  if (needs_closure && (has_scaler || settings.accumulation_steps > 1)) {
    fail(kTrainer, "LBFGS evaluates the loss several times in a step, so it cannot be used with ",
         has_scaler ? "a scaler" : "gradient accumulation");
  }
  for (const auto& [name, limit] : {std::pair("clip_grad_norm", settings.clip_grad_norm),
                                    std::pair("clip_grad_value", settings.clip_grad_value)}) {
    if (limit && !(*limit > 0)) fail(kTrainer, "expected ", name, " above 0, got ", *limit);
  }
}

}  // namespace

TrainingCore::TrainingCore(ModelView model, OptimizerRef optimizer, TrainingSettings settings)
    : model_(std::move(model)),
      optimizer_(std::move(optimizer)),
      settings_(std::move(settings)),
      needs_closure_(dynamic_cast<torch::optim::LBFGS*>(&*optimizer_) != nullptr) {
  check_settings(settings_, needs_closure_);
  find_device();
  scaler_ = settings_.scaler.make ? std::make_shared<GradScaler>() : settings_.scaler.given;
  accumulator_ = std::make_shared<GradientAccumulator>(
      optimizer_, AccumulatorOptions{.steps = settings_.accumulation_steps,
                                     .named_parameters = model_.named_parameters()});
}

void TrainingCore::find_device() {
  device_ = model_.find_device(kTrainer, settings_.device, parameters_of(*optimizer_));
}

void TrainingCore::attach(EngineBase& engine) {
  if (attached_to_ == &engine.state() && attachment_.attached()) return;
  attached_to_ = &engine.state();
  if (settings_.scaler.make) engine.state().scaler = scaler_;
  track_training(engine, model_, optimizer_);
  if (scaler_) engine.track("scaler", scaler_);
  engine.track("accumulator", accumulator_);

  const auto begin_run = [self = shared_from_this()](EngineBase& running) {
    self->find_device();
    if (self->device_) announce_training(*self->device_);
    if (running.state().iteration == 0) self->accumulator_->discard();
  };
  attachment_ = engine.on(events::started, begin_run, {"trainer", Order::first});
  if (settings_.tail == Tail::flush && settings_.accumulation_steps > 1) {
    const auto flush = [self = shared_from_this()](EngineBase& running) {
      if (self->accumulator_->pending() > 0) self->close_window(running);
    };
    engine.on(events::epoch_completed, flush, {"last accumulation window", Order::first});
  }
}

TrainingCore::Loss TrainingCore::run_forward(c10::function_ref<Loss()> forward) const {
  std::optional<Autocast> autocast;
  if (settings_.amp_mode != AmpMode::off) {
    autocast.emplace(device_.value_or(c10::kCPU), settings_.amp_mode);
  }
  return forward();
}

void TrainingCore::step(EngineBase& engine, c10::function_ref<Loss()> forward) {
  const at::AutoGradMode with_grad(true);
  std::optional<DeterministicScope> deterministic;
  if (settings_.deterministic) deterministic.emplace();
  if (needs_closure_) return step_with_closure(engine, forward);

  accumulator_->prepare();
  bool full = false;
  {
    const Loss loss = run_forward(forward);
    const bool scale = scaler_ && loss.value.defined();
    full = accumulator_->backward(scale ? scaler_->scale(loss.value) : loss.value, loss.count);
  }
  if (full) close_window(engine);
}

void TrainingCore::step_with_closure(EngineBase& engine, c10::function_ref<Loss()> forward) {
  struct NothingCounted {};
  try {
    optimizer_->step([&] {
      accumulator_->prepare();
      const Loss loss = run_forward(forward);
      accumulator_->backward(loss.value, loss.count);
      accumulator_->close();
      if (!accumulator_->has_gradients()) throw NothingCounted{};
      engine.fire(events::gradients_ready);
      clip();
      return loss.value;
    });
  } catch (const NothingCounted&) {
    return engine.fire(events::step_skipped);
  }
  engine.fire(events::optimizer_stepped);
}

void TrainingCore::close_window(EngineBase& engine) {
  accumulator_->close();
  const auto forget = c10::make_scope_exit([this] {
    if (scaler_) scaler_->discard();
  });
  if (scaler_) scaler_->unscale(*optimizer_);
  if (!accumulator_->has_gradients()) return engine.fire(events::step_skipped);

  engine.fire(events::gradients_ready);
  clip();
  bool stepped = true;
  if (scaler_) {
    stepped = scaler_->step(*optimizer_);
    scaler_->update();
  } else {
    optimizer_->step();
  }
  engine.fire(stepped ? events::optimizer_stepped : events::step_skipped);
}

void TrainingCore::clip() const {
  if (!settings_.clip_grad_norm && !settings_.clip_grad_value) return;
  const std::vector<at::Tensor> parameters = parameters_of(*optimizer_);
  if (settings_.clip_grad_norm) clip_grad_norm(parameters, *settings_.clip_grad_norm);
  if (settings_.clip_grad_value) clip_grad_value(parameters, *settings_.clip_grad_value);
}

}  // namespace firesteel::detail
