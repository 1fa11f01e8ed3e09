#include "firesteel/train/training_core.h"

#include <c10/util/ScopeExit.h>
#include <torch/optim/lbfgs.h>

#include "firesteel/cpu/kept_memory.h"
#include "firesteel/cpu/tuned_scope.h"
#include "firesteel/devices/properties.h"
#include "firesteel/optim/clip.h"
#include "firesteel/train/capture/capturer.h"
#include "firesteel/train/data_parallel.h"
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

// XLA's compiler chooses layouts itself.
bool needs_channels_last(const at::Tensor& tensor) {
  return tensor.defined() && tensor.layout() == at::kStrided && !tensor.is_nested() &&
         tensor.dim() == 4 && !tensor.is_xla() &&
         tensor.strides() != at::IntArrayRef(c10::get_channels_last_strides_2d(tensor.sizes()));
}

template <class F>
auto with_autocast(std::optional<c10::Device> device, AmpMode mode, const F& forward) {
  std::optional<Autocast> autocast;
  if (mode != AmpMode::off) autocast.emplace(device.value_or(c10::kCPU), mode);
  return forward();
}

// Handlers are no part of the step.
void fire_untuned(EngineBase& engine, const Event& event) {
  const cpu::TunedScope plain(false);
  engine.fire(event);
}

}  // namespace

TrainingCore::TrainingCore(ModelView model, OptimizerRef optimizer, TrainingSettings settings)
    : model_(std::move(model)),
      optimizer_(std::move(optimizer)),
      settings_(std::move(settings)),
      needs_closure_(dynamic_cast<torch::optim::LBFGS*>(&*optimizer_) != nullptr) {
  check_settings(settings_, needs_closure_);
  settle_model();
  scaler_ = settings_.scaler.make ? std::make_shared<GradScaler>() : settings_.scaler.given;
  accumulator_ = std::make_shared<GradientAccumulator>(
      optimizer_, AccumulatorOptions{.steps = settings_.accumulation_steps,
                                     .across_ranks = true,
                                     .named_parameters = model_.named_parameters()});
  if (settings_.capture) {
    capturer_ = std::make_shared<capture::Capturer>(model_, optimizer_, settings_, scaler_);
  }
}

void TrainingCore::settle_model() {
  device_ = model_.find_device(kTrainer, settings_.device, parameters_of(*optimizer_));
  if (is_tuned() && !keeper_) keeper_ = std::make_shared<cpu::MemoryKeeper>();
  if (!settings_.channels_last) return;
  std::vector<at::Tensor> parameters = parameters_of(*optimizer_);
  for (const auto& item : model_.named_parameters()) parameters.push_back(item.value());
  for (const at::Tensor& parameter : parameters) {
    if (!needs_channels_last(parameter)) continue;
    parameter.set_data(parameter.detach().clone(at::MemoryFormat::ChannelsLast));
  }
}

bool TrainingCore::is_tuned() const { return settings_.tune_cpu && device_ && device_->is_cpu(); }

void TrainingCore::lay_out(std::span<at::Tensor> inputs) const {
  if (!settings_.channels_last) return;
  const cpu::TunedScope tuned(is_tuned());
  for (at::Tensor& input : inputs) {
    if (needs_channels_last(input)) input = input.clone(at::MemoryFormat::ChannelsLast);
  }
}

void TrainingCore::attach(EngineBase& engine) {
  if (attached_to_ == &engine.state() && attachment_.attached()) return;
  attached_to_ = &engine.state();
  if (settings_.scaler.make) engine.state().scaler = scaler_;
  track_training(engine, model_, optimizer_);
  if (scaler_) engine.track("scaler", scaler_);
  engine.track("accumulator", accumulator_);

  const auto begin_run = [self = shared_from_this()](EngineBase& running) {
    self->settle_model();
    if (self->device_) announce_training(*self->device_);
    if (running.state().iteration == 0) self->accumulator_->discard();
  };
  attachment_ = engine.on(events::started, begin_run, {"trainer", Order::first});
  share_training(engine, model_, optimizer_);
  if (settings_.tail == Tail::flush && settings_.accumulation_steps > 1) {
    const auto flush = [self = shared_from_this()](EngineBase& running) {
      if (self->accumulator_->pending() > 0) self->close_window(running);
    };
    engine.on(events::epoch_completed, flush, {"last accumulation window", Order::first});
  }
}

Prediction TrainingCore::step(EngineBase& engine, const Parts& batch, ForwardPass forward,
                              const Count& count) {
  const auto predict = [&](at::TensorList tensors) {
    Prediction made = with_autocast(device_, settings_.amp_mode, [&] { return forward(tensors); });
    if (!settings_.keep_y_pred) std::ranges::fill(made.parts.tensors, at::Tensor());
    return made;
  };
  std::optional<Prediction> first;
  run_step(engine, [&]() -> Loss {
    Prediction made;
    if (capturer_ && capturer_->accepts(batch, device_)) {
      made = capturer_->run(batch, predict, count, *accumulator_);
    } else {
      made = predict(batch.tensors);
      run_backward({made.loss, count});
      made.loss = made.loss.detach();
    }
    Loss loss{made.loss, count};
    if (!first) first = std::move(made);
    return loss;
  });
  return std::move(first).value();
}

void TrainingCore::step(EngineBase& engine, c10::function_ref<Loss()> forward) {
  if (capturer_) capturer_->give_up("it carries a state from one piece of a batch to the next");
  run_step(engine, [&] {
    Loss loss = with_autocast(device_, settings_.amp_mode, forward);
    run_backward(loss);
    return loss;
  });
}

void TrainingCore::run_backward(const Loss& loss) {
  const bool scale = scaler_ && loss.value.defined();
  accumulator_->backward(scale ? scaler_->scale(loss.value) : loss.value, loss.count);
}

void TrainingCore::run_step(EngineBase& engine, Passes passes) {
  const at::AutoGradMode with_grad(true);
  const cpu::TunedScope tuned(is_tuned());
  std::optional<DeterministicScope> deterministic;
  if (settings_.deterministic) deterministic.emplace();
  if (needs_closure_) return step_with_closure(engine, passes);

  accumulator_->prepare();
  passes();
  if (accumulator_->pending() == settings_.accumulation_steps) close_window(engine);
}

void TrainingCore::step_with_closure(EngineBase& engine, Passes passes) {
  struct NothingCounted {};
  try {
    optimizer_->step([&] {
      accumulator_->prepare();
      const Loss loss = passes();
      accumulator_->close();
      if (!accumulator_->has_gradients()) throw NothingCounted{};
      fire_untuned(engine, events::gradients_ready);
      clip();
      return loss_of_all_ranks(loss.value, loss.count);
    });
  } catch (const NothingCounted&) {
    return finish_step(engine, false);
  }
  finish_step(engine, true);
}

void TrainingCore::close_window(EngineBase& engine) {
  const cpu::TunedScope tuned(is_tuned());
  accumulator_->close();
  const auto forget = c10::make_scope_exit([this] {
    if (scaler_) scaler_->discard();
  });
  if (scaler_) scaler_->unscale(*optimizer_);
  if (!accumulator_->has_gradients()) return finish_step(engine, false);

  fire_untuned(engine, events::gradients_ready);
  clip();
  bool stepped = true;
  if (scaler_) {
    stepped = scaler_->step(*optimizer_);
    scaler_->update();
  } else {
    optimizer_->step();
  }
  finish_step(engine, stepped);
}

void TrainingCore::finish_step(EngineBase& engine, bool stepped) {
  fire_untuned(engine, stepped ? events::optimizer_stepped : events::step_skipped);
  if (!settings_.keep_gradients) accumulator_->prepare();
}

void TrainingCore::clip() const {
  if (!settings_.clip_grad_norm && !settings_.clip_grad_value) return;
  const std::vector<at::Tensor> parameters = parameters_of(*optimizer_);
  if (settings_.clip_grad_norm) clip_grad_norm(parameters, *settings_.clip_grad_norm);
  if (settings_.clip_grad_value) clip_grad_value(parameters, *settings_.clip_grad_value);
}

}  // namespace firesteel::detail
