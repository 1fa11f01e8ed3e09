#include "firesteel/train/training_core.h"

#include <torch/optim/lbfgs.h>

#include <algorithm>
#include <cmath>

#include "firesteel/backends/cpu/kept_memory.h"
#include "firesteel/backends/cpu/tuned_scope.h"
#include "firesteel/core/step_boundary.h"
#include "firesteel/devices/backend.h"
#include "firesteel/devices/properties.h"
#include "firesteel/engine/access.h"
#include "firesteel/engine/trial.h"
#include "firesteel/optim/gradients.h"
#include "firesteel/optim/ties.h"
#include "firesteel/train/capture/capturer.h"
#include "firesteel/train/data_parallel.h"
#include "firesteel/train/determinism.h"
#include "firesteel/train/forward/channels_last.h"
#include "firesteel/train/tracking.h"
#include "firesteel/train/training_steps.h"
#include "firesteel/train/weight_check.h"

namespace firesteel::detail {
namespace {

constexpr std::string_view kTrainer = "create_supervised_trainer";

bool makes_scaler(const TrainingSettings& settings) {
  return settings.scaler.make.value_or(settings.amp_mode == AmpMode::fp16);
}

void check_settings(const TrainingSettings& settings, bool needs_closure) {
  const bool has_scaler = makes_scaler(settings) || settings.scaler.given;
  if (settings.accumulation_steps < 1) {
    fail(kTrainer, "expected gradient_accumulation_steps of at least 1, got ",
         settings.accumulation_steps);
  }
  if (has_scaler && settings.amp_mode == AmpMode::off) {
    fail(kTrainer, "a scaler needs AMP, but amp_mode is off; set .amp_mode = AmpMode::fp16");
  }
  if (needs_closure && (has_scaler || settings.accumulation_steps > 1)) {
    fail(kTrainer, "LBFGS evaluates the loss several times in a step, so it cannot be used with ",
         has_scaler ? "a scaler; with fp16, set .scaler = false" : "gradient accumulation");
  }
  for (const auto& [name, limit] : {std::pair("clip_grad_norm", settings.clip_grad_norm),
                                    std::pair("clip_grad_value", settings.clip_grad_value)}) {
    if (limit && !(*limit > 0)) fail(kTrainer, "expected ", name, " above 0, got ", *limit);
  }
}

template <class F>
auto with_autocast(std::optional<c10::Device> device, AmpMode mode, const F& forward) {
  std::optional<Autocast> autocast;
  if (mode != AmpMode::off) autocast.emplace(device.value_or(c10::kCPU), mode);
  return forward();
}

}  // namespace

TrainingCore::TrainingCore(ModelView model, OptimizerRef optimizer, TrainingSettings settings,
                           std::function<void(const Value&, std::optional<c10::Device>)> rehearse)
    : model_(std::move(model)),
      optimizer_(std::move(optimizer)),
      settings_(std::move(settings)),
      needs_closure_(dynamic_cast<torch::optim::LBFGS*>(&*optimizer_) != nullptr) {
  check_settings(settings_, needs_closure_);
  settle_model();
  scaler_ = makes_scaler(settings_) ? std::make_shared<GradScaler>() : settings_.scaler.given;
  GradientAccumulator accumulator(optimizer_, {.steps = settings_.accumulation_steps,
                                               .across_ranks = true,
                                               .named_parameters = model_.named_parameters()});
  const auto on_device = [rehearse = std::move(rehearse), model = model_, optimizer = optimizer_,
                          wanted = settings_.device,
                          mode = settings_.amp_mode](const Value& batch) {
    const auto device = model.find_device(kTrainer, wanted, parameters_of(*optimizer));
    const GradientsSetAside untouched(each_once(parameters_of(*optimizer)));
    with_autocast(device, mode, [&] { rehearse(batch, device); });
  };
  state_ = std::make_shared<StepState>(
      StepState{model_, optimizer_, scaler_, std::move(accumulator), CallableState(on_device)});
  accumulator_ = &state_->accumulator;
  accumulator_->use(sharing_);
  if (settings_.capture) {
    state_->shapes = std::make_shared<capture::ShapeBudget>();
    capturer_ =
        std::make_shared<capture::Capturer>(model_, optimizer_, settings_, scaler_, state_->shapes);
  }
}

void TrainingCore::settle_model() {
  const std::optional<c10::Device> before = device_;
  device_ = model_.find_device(kTrainer, settings_.device, parameters_of(*optimizer_));
  if (!sharing_ || device_ != before) sharing_ = choose_sharing(settings_.replicas, device_);
  if (is_tuned() && !keeper_) keeper_ = std::make_shared<cpu::MemoryKeeper>();
  if (!settings_.channels_last) return;
  store_channels_last(parameters_of(*optimizer_));
  store_channels_last(model_.named_parameters().values());
}

bool TrainingCore::is_tuned() const { return settings_.tune_cpu && device_ && device_->is_cpu(); }

void TrainingCore::lay_out(std::span<at::Tensor> inputs) const {
  if (!settings_.channels_last) return;
  const cpu::TunedScope tuned(is_tuned());
  copy_channels_last(inputs);
}

bool TrainingCore::needs_count() const {
  return settings_.accumulation_steps > 1 || sharing_->splits_data();
}

void TrainingCore::attach(EngineBase& engine) {
  if (attached_to_ == &engine.state() && !steps_.expired()) return;
  const auto steps = part_of<TrainingSteps>(engine);
  attached_to_ = &engine.state();
  steps_ = steps;
  if (std::ranges::count(steps->steps, this, &TrainingSteps::Step::core) > 0) return;
  steps->steps.push_back({this, optimizer_});
  EngineAccess::loop(engine).trains = true;
  if (makes_scaler(settings_)) engine.state().scaler = scaler_;
  track_training(engine, state_, settings_);

  const auto self = shared_from_this();
  const auto begin_run = [self](EngineBase& running) {
    self->settle_model();
    self->accumulator_->use(self->sharing_);
    if (self->capturer_) self->capturer_->begin_run(TrialScope::current());
    if (self->device_) {
      announce_training(*self->device_);
      backend_of(*self->device_).note_weights(self->model_.named_parameters().values());
    }
    if (running.state().iteration == 0) self->accumulator_->discard();
  };
  engine.on(events::started, begin_run, {"trainer", Order::first});
  if (settings_.has_callables || capturer_) {
    const auto begin_epoch = [self] {
      self->watches_next_ |= self->settings_.has_callables;
      if (self->capturer_) self->capturer_->begin_epoch();
    };
    engine.on(events::epoch_started, begin_epoch, {"trainer"});
  }
  const auto require_placed = [self](const EngineBase& running) {
    if (!self->state_->callables.is_waiting() || history_of(running).is_stopping) return;
    fail(kTrainer,
         "the saved run's model has buffers that only a training step can find, and this run takes "
         "none;",
         " raise its limit, and name the model with fs::track in new runs");
  };
  engine.on(events::completed, require_placed, {"trainer"});
  const SharedTraining shared{.model = model_,
                              .optimizer = optimizer_,
                              .sharing = [self]() -> const Sharing& { return self->sharing(); },
                              .device = [self] { return self->device_; },
                              .more_buffers = [self] { return self->state_->callables.tensors(); }};
  share_training(engine, shared);
  check_weights_each_epoch(engine, model_, optimizer_);
  if (settings_.tail == Tail::flush && settings_.accumulation_steps > 1) {
    const auto flush = [self](EngineBase& running) {
      if (self->accumulator_->pending() > 0) self->close_window(running);
    };
    engine.on(events::epoch_completed, flush, {"last accumulation window", Order::first});
  }
}

// A forward pass that is taken back answers what must be known before the real one.
void TrainingCore::look_before_step(const Parts& batch, ForwardPass predict) {
  const bool records_callables = capturer_ && settings_.has_callables && watches_next_;
  const bool may_talk = records_callables && sharing_->has_talking_layers();
  // A trial takes back what it sees written, and it cannot see into a recording.
  const bool in_trial = records_callables && TrialScope::current();
  if (!state_->callables.is_waiting() && !may_talk && !in_trial) return;
  const auto forward = [&] {
    const GradientsSetAside untouched(each_once(parameters_of(*optimizer_)));
    const Prediction made = predict(batch.tensors);
    if (may_talk && sharing_->backward_talks()) capturer_->give_up(capture::kTalksToRanks);
  };
  CallableState::Tensors written = CallableState::dry_run(forward, batch.tensors);
  if (state_->callables.is_waiting()) state_->callables.place_waiting(std::move(written));
}

Count TrainingCore::count_of(const Prediction& made, const Count& otherwise) const {
  if (!made.count || (state_->counts_samples && accumulator_->pending() > 0)) return otherwise;
  state_->counts_samples = false;
  at::Tensor tensor = made.count->tensor;
  if (!tensor.defined()) return *made.count;
  // One process does not count a lone batch, and steps with a gradient of 0 if it has no label.
  if (settings_.accumulation_steps == 1) tensor = tensor.to(at::kFloat).clamp_min(kNextToNothing);
  // Gradients set out for the other ranks during the backward pass only if the host has the count.
  const bool reads = backend_of(tensor.device()).has_streams() && sharing_->needs_gradients();
  return reads ? Count(tensor.item<double>()) : Count(tensor);
}

Prediction TrainingCore::step(EngineBase& engine, const Parts& batch, ForwardPass forward,
                              const Count& count, c10::function_ref<Value()> outline) {
  const auto predict = [&](at::TensorList tensors) {
    Prediction made = with_autocast(device_, settings_.amp_mode, [&] { return forward(tensors); });
    if (!settings_.keep_y_pred) std::ranges::fill(made.parts.tensors, at::Tensor());
    return made;
  };
  begin_training_step();
  look_before_step(batch, predict);
  std::optional<CallableState::Tensors> written;
  const auto watch_and_predict = [&](at::TensorList tensors) {
    if (!watches_next_) return predict(tensors);
    TensorWatch watch;
    Prediction made = predict(tensors);
    written = CallableState::written_in(watch, tensors);
    watches_next_ = !capturer_ && CallableState::saw_frozen_norm(watch, model_.tensors());
    return made;
  };

  std::optional<Prediction> first;
  run_step(engine, [&]() -> Loss {
    Prediction made;
    bool has_updated = false;
    if (capturer_ && capturer_->accepts(batch, device_)) {
      const OperatorWatch::Pause unseen;
      capture::CapturedStep step =
          capturer_->run(batch, watch_and_predict, ending_for(engine, count));
      made = std::move(step.made);
      has_updated = step.has_updated;
      accumulator_->add(capturer_->leaves(), step.gradients, count_of(made, count));
    } else {
      made = run_uncaptured(batch, watch_and_predict, count);
    }
    Loss loss{made.loss, made.count.value_or(count), has_updated};
    if (!first) first = std::move(made);
    return loss;
  });
  if (written && !written->empty())
    state_->callables.learn(engine, std::move(*written), model_.tensors(), outline);
  return std::move(first).value();
}

void TrainingCore::forgo_capture(const char* reason) {
  if (capturer_) capturer_->give_up(reason);
}

// The update can be in the graph only if nothing comes between the gradients and the optimizer. A
// trial must see the optimizer's writes, to take them back.
capture::Ending TrainingCore::ending_for(const EngineBase& engine, const Count& count) const {
  const Dispatcher& handlers = EngineAccess::loop(engine).dispatcher;
  const bool is_counted =
      !count.tensor.defined() && count.number > 0 && std::isfinite(count.number);
  if (needs_count() || !is_counted || scaler_ || sharing_->needs_gradients() ||
      handlers.has_handlers(events::gradients_ready) || TrialScope::current()) {
    return capture::Ending::gradients;
  }
  return settings_.keep_gradients || handlers.has_handlers(events::optimizer_stepped)
             ? capture::Ending::update_and_gradients
             : capture::Ending::update;
}

Prediction TrainingCore::run_uncaptured(const Parts& batch, ForwardPass predict,
                                        const Count& count) {
  std::optional<GradientsSetAside> of_window;
  if (accumulator_->pending() > 0) of_window.emplace(each_once(parameters_of(*optimizer_)));
  Prediction made = predict(batch.tensors);
  const at::Tensor loss = with_early_gradients(made.loss, *optimizer_);
  of_window.reset();
  accumulator_->backward(scaler_ && loss.defined() ? scaler_->scale(loss) : loss,
                         count_of(made, count));
  made.loss = made.loss.detach();
  return made;
}

std::vector<at::Tensor> TrainingCore::parameters_of_other_steps() const {
  const auto attached = steps_.lock();
  if (!attached || attached->steps.size() < 2) return {};
  std::vector<at::Tensor> all = parameters_of(*optimizer_);
  const ptrdiff_t own = std::ssize(all);
  for (const TrainingSteps::Step& step : attached->steps)
    std::ranges::copy(parameters_of(*step.optimizer), std::back_inserter(all));
  all = each_once(std::move(all));
  return {all.begin() + own, all.end()};
}

void TrainingCore::run_step(EngineBase& engine, Passes own_passes) {
  const std::vector<at::Tensor> trained_by_others = parameters_of_other_steps();
  if (capturer_) capturer_->follow_other_steps(trained_by_others);
  const auto passes = [&] {
    const GradientsSetAside of_others(trained_by_others);
    return own_passes();
  };
  const at::AutoGradMode with_grad(true);
  const cpu::TunedScope tuned(is_tuned());
  std::optional<DeterministicScope> deterministic;
  if (settings_.deterministic) deterministic.emplace();
  if (needs_closure_) return step_with_closure(engine, passes);

  accumulator_->prepare();
  const bool has_updated = passes().has_updated;
  if (accumulator_->pending() == settings_.accumulation_steps) close_window(engine, has_updated);
}

}  // namespace firesteel::detail
