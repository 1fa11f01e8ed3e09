// The steps of a Capturer that trace: to make a recording, or to check one.

#include <ATen/ATen.h>

#include <algorithm>

#include "firesteel/graph/interception.h"
#include "firesteel/train/capture/capturer.h"
#include "firesteel/train/capture/checking.h"

namespace firesteel::detail::capture {

graph::Trace Capturer::trace(CurrentStep& step, graph::TracedBody body, const InputCopies& copies,
                             RecordedStep& recorded) {
  const auto trace_update = [&](at::TensorList outputs) {
    const size_t first_gradient = outputs.size() - leaves().size();
    recorded.has_gradient.clear();
    recorded.stepped_outputs.clear();
    for (const std::optional<size_t> leaf : watch_->leaves_of_optimizer()) {
      recorded.has_gradient.push_back(leaf && outputs[first_gradient + *leaf].defined());
      if (leaf) recorded.stepped_outputs.push_back(first_gradient + *leaf);
    }
    {
      const graph::Untraced makes_state_once;
      plan_update(step, recorded);
    }
    if (!step.update) return;
    recorded.update_signature = step.update->signature();
    step.body.apply(*step.update, outputs);
  };
  graph::Trace traced =
      graph::trace({.device = device_,
                    .generator = replayer_->generator(),
                    .update = trace_update,
                    .name_of = [this](const c10::Storage& it) { return watch_->name_of(it); },
                    .skips_products = settings_.captures_by_default},
                   copies.tensors(), body);
  if (step.made.parts.is_opaque) {
    traced.obstacle = "y_pred is more than tensors, numbers, strings and containers";
  }
  copies.pass_writes_on(step.inputs, traced);
  if (traced.obstacle.empty()) {
    TORCH_INTERNAL_ASSERT(!step.update ||
                          std::ranges::equal(step.update->rates(), traced.graph.numbers,
                                             graph::is_same_constant, {},
                                             &graph::NumberInput::traced));
    recorded.take(traced, step.made, rechecks_);
  }
  return traced;
}

// A replay rounds differently from the traced run. So that run is taken back, and the replay takes
// this step too. Results then do not depend on which steps were traced, as after resuming.
std::shared_ptr<RecordedStep> Capturer::record(CurrentStep& step,
                                               std::shared_ptr<RecordedStep> earlier,
                                               Recheck check) {
  const InputCopies copies(step.inputs);
  const auto body = [&] {
    return step.body.run(copies.tensors(), step.made, /*finds_leaves=*/true);
  };
  const size_t known_leaves = leaves().size();
  auto recorded = std::make_shared<RecordedStep>();
  // An obstacle leaves the trace's own undo incomplete.
  const graph::Undo before_check(earlier ? earlier->effects : graph::Effects());
  if (!earlier) replayer_->make_room();
  std::unique_ptr<TraceScope> scope = replayer_->prepare_trace();
  graph::Trace traced;
  try {
    traced = trace(step, body, copies, *recorded);
  } catch (const c10::OutOfMemoryError&) {
    // A traced run may need more memory than the replay does, and a check is not worth the run.
    if (!earlier && !settings_.captures_by_default) throw;
    scope->forget_run();
    if (!earlier) {
      stop_recording("its recording ran out of memory");
      step.update.reset();
      step.outputs = step.body.run(step.inputs, step.made, /*finds_leaves=*/false);
      return nullptr;
    }
    plan_update(step, *earlier);
    earlier->epoch = rechecks_.epoch();
    return earlier;
  }
  const auto take_back = [&] {
    traced.outputs.clear();
    traced.undo.restore();
    scope->forget_run();
  };

  if (earlier) {
    const bool is_graph = traced.obstacle.empty();
    const std::string change =
        is_graph ? earlier->difference_to(*recorded) : "now " + traced.obstacle;
    if (change.empty()) {
      earlier->epoch = rechecks_.epoch();
      earlier->is_first_call = false;
      take_back();
      return earlier;
    }
    if (check == Recheck::mid_epoch || (is_graph && earlier->may_equal(*recorded))) {
      take_back();
      before_check.restore();
      scope.reset();
      return settle_doubt(step, std::move(earlier), is_graph ? recorded.get() : nullptr, change,
                          check);
    }
    follow_change(change, check, std::exchange(earlier, nullptr)->epoch);
  }
  const bool is_unlike_later = step.made.is_unlike_later;  // Compiling may call the body again.
  if (traced.obstacle.empty())
    traced.obstacle = recorded->compile(step.ending(), *replayer_, copies.tensors(), body);
  const bool is_replayed = traced.obstacle.empty();
  if (is_replayed || traced.is_hollow) take_back();
  if (!is_replayed) {
    recorded.reset();
    step.update.reset();
    step.outputs = traced.is_hollow ? step.body.run(step.inputs, step.made, /*finds_leaves=*/false)
                                    : std::move(traced.outputs);
  }
  const bool has_new_leaves = leaves().size() > known_leaves;
  if (has_new_leaves || !is_unlike_later) keep(recorded, traced.obstacle, has_new_leaves);
  return recorded;
}

// Where the graphs cannot tell whether the earlier replays were right, the results do.
std::shared_ptr<RecordedStep> Capturer::settle_doubt(CurrentStep& step,
                                                     std::shared_ptr<RecordedStep> earlier,
                                                     RecordedStep* now, const std::string& change,
                                                     Recheck check) {
  const bool is_same =
      (now == nullptr || earlier->may_equal(*now)) && gives_same_results(step, *earlier);
  if (is_same && now != nullptr && earlier->has_script) {
    earlier->rewritten = std::move(now->traced);
    earlier->epoch = rechecks_.epoch();
    return earlier;
  }
  if (!is_same) follow_change(change, check, earlier->epoch);
  earlier.reset();
  recordings_.erase(key_);
  return record(step, nullptr, Recheck::none);
}

bool Capturer::gives_same_results(const CurrentStep& step, RecordedStep& earlier) {
  if (!earlier.compile(Ending::gradients, *replayer_, step.inputs, {}).empty()) return false;
  const graph::Undo undo(earlier.effects);
  const CheckedRun checked =
      run_checked(earlier.replay(Ending::gradients), earlier.effects, step.body, step.inputs);
  undo.restore();
  return checked.difference.empty();
}

void Capturer::follow_change(const std::string& change, Recheck check, uint64_t traced_epoch) {
  recordings_.clear();
  if (check == Recheck::mid_epoch) {
    fail("capture", "expected the step to do the same each time, but it has changed since it was",
         " recorded: ", change,
         ". The replays since then have used the old step. Keep what changes",
         " in a tensor and change that in place, or set .capture = false");
  }
  rechecks_.note_change();
  if (const uint64_t unchecked = rechecks_.epoch() - traced_epoch - 1; unchecked > 0) {
    warn("capture: the step has changed, and is recorded again: ", change, ". The last ", unchecked,
         " epochs were not checked, and may have replayed the old step after the change. Keep what",
         " changes in a tensor and change that in place, so that it takes effect at once");
  }
}

void Capturer::keep(const std::shared_ptr<RecordedStep>& recorded, const std::string& obstacle,
                    bool has_new_leaves) {
  if (has_new_leaves) {
    recordings_.clear();
    if (std::exchange(setback_, Setback::new_leaves) != Setback::none)
      stop_recording("it trains other tensors in each step");
  } else if (recorded) {
    std::erase_if(recordings_, [&](const auto& entry) {
      return !shapes_->holds(ShapeBudget::shape_of(entry.first));
    });
    recordings_[key_] = recorded;
    setback_ = Setback::none;
  } else if (std::exchange(setback_, Setback::obstacle) != Setback::none) {
    stop_recording(obstacle);  // Not at once, since a first call may just fill a cache.
  }
}

}  // namespace firesteel::detail::capture
