// The end of a TrainingCore's step: from a full window of gradients to the optimizer's step.

#include <c10/util/ScopeExit.h>

#include "firesteel/amp/guarded_step.h"
#include "firesteel/backends/cpu/tuned_scope.h"
#include "firesteel/engine/access.h"
#include "firesteel/optim/ties.h"
#include "firesteel/train/data_parallel.h"
#include "firesteel/train/tracking.h"
#include "firesteel/train/training_core.h"

namespace firesteel::detail {
namespace {

// Handlers are no part of the step.
void fire_untuned(EngineBase& engine, const Event& event, const OptimizerRef& optimizer) {
  const cpu::TunedScope plain(false);
  engine.fire(event, *optimizer);
}

}  // namespace

void TrainingCore::step_with_closure(EngineBase& engine, Passes passes) {
  struct NothingCounted {};
  drop_repeats(*optimizer_);
  try {
    optimizer_->step([&] {
      accumulator_->prepare();
      const Loss loss = passes();
      accumulator_->close();
      if (!accumulator_->has_gradients()) throw NothingCounted{};
      fire_untuned(engine, events::gradients_ready, optimizer_);
      clip_gradients(settings_, *optimizer_);
      return loss_of_all_ranks(*sharing_, loss.value, loss.count);
    });
  } catch (const NothingCounted&) {
    return finish_step(engine, false);
  }
  finish_step(engine, true);
}

void TrainingCore::close_window(EngineBase& engine, bool has_updated) {
  const cpu::TunedScope tuned(is_tuned());
  EngineAccess::loop(engine).dispatcher.finish_step();
  accumulator_->close();
  auto forget = c10::make_scope_exit([this] {
    if (scaler_) scaler_->discard();
  });
  if (scaler_) scaler_->unscale(*optimizer_);
  if (!accumulator_->has_gradients()) return finish_step(engine, false);

  fire_untuned(engine, events::gradients_ready, optimizer_);
  if (has_updated) return finish_step(engine, true);
  clip_gradients(settings_, *optimizer_);
  const auto guarded = scaler_ ? GuardedStep::launch(*scaler_, *optimizer_) : nullptr;
  if (guarded && may_run_ahead(engine)) {
    run_ahead(engine, guarded);
    forget.release();
    return finish_step(engine, true);
  }
  const bool stepped = guarded ? guarded->finish() : !scaler_ || !scaler_->overflowed(*optimizer_);
  if (stepped && !guarded) state_->wide.step_any(*optimizer_);
  if (scaler_) scaler_->update();
  finish_step(engine, stepped);
}

// Which of the two events it is must be known before a handler of either runs.
bool TrainingCore::may_run_ahead(const EngineBase& engine) const {
  const Dispatcher& handlers = EngineAccess::loop(engine).dispatcher;
  return owns_iterations_ && !handlers.has_handlers(events::optimizer_stepped) &&
         !handlers.has_handlers(events::step_skipped);
}

// The step counts as taken until the host learns otherwise.
void TrainingCore::run_ahead(EngineBase& engine, const std::shared_ptr<GuardedStep>& step) {
  step->scale_ahead();
  const auto rest = [&state = engine.state(), step, scaler = scaler_] {
    if (!step->finish()) {
      --state.optimizer_steps;
      ++state.skipped_steps;
    }
    scaler->update();
  };
  EngineAccess::loop(engine).dispatcher.finish_step_later(rest);
}

void TrainingCore::finish_step(EngineBase& engine, bool stepped) {
  fire_untuned(engine, stepped ? events::optimizer_stepped : events::step_skipped, optimizer_);
  if (!settings_.keep_gradients) accumulator_->prepare();
}

}  // namespace firesteel::detail
