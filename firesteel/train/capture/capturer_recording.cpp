// The steps of a Capturer that trace: to make a recording, or to check one.

#include <ATen/ATen.h>

#include <algorithm>

#include "firesteel/graph/interception.h"
#include "firesteel/train/capture/capturer.h"
#include "firesteel/train/capture/checking.h"

namespace firesteel::detail::capture {

graph::Trace Capturer::trace(CurrentStep& step, graph::TracedBody body, at::TensorList copies,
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
  std::vector<int64_t> versions;
  for (const at::Tensor& copy : copies) versions.push_back(copy._version());

  graph::Trace traced =
      graph::trace({.device = device_,
                    .generator = replayer_->generator(),
                    .update = trace_update,
                    .name_of = [this](const c10::Storage& it) { return watch_->name_of(it); },
                    .names_callers = setback_ != Setback::none},
                   copies, body);
  if (step.made.parts.is_opaque) {
    traced.obstacle = "y_pred is more than tensors, numbers, strings and containers";
  }
  const bool has_written = traced.obstacle == graph::kChangesBatch;
  for (size_t i = 0; i < copies.size(); ++i) {
    if (copies[i]._version() == versions[i] && !has_written) continue;
    step.inputs[i].copy_(copies[i]);
    traced.obstacle = graph::kChangesBatch;
  }
  if (traced.obstacle.empty()) {
    TORCH_INTERNAL_ASSERT(!step.update ||
                          std::ranges::equal(step.update->rates(), traced.graph.numbers,
                                             graph::is_same_constant, {},
                                             &graph::NumberInput::traced));
    recorded.traced = {std::move(traced.graph), std::move(traced.bindings)};
    recorded.effects = traced.undo.effects();
    recorded.has_script = traced.has_script;
    recorded.shell = step.made.shell;
    recorded.count = step.made.count;
    recorded.epoch = rechecks_.epoch();
  }
  return traced;
}

// A replay rounds differently from the traced run. So that run is taken back, and the replay takes
// this step too. Results then do not depend on which steps were traced, as after resuming.
std::shared_ptr<RecordedStep> Capturer::record(CurrentStep& step,
                                               std::shared_ptr<RecordedStep> earlier,
                                               Recheck check) {
  Tensors copies;
  for (const at::Tensor& input : step.inputs) copies.push_back(input.clone());
  const auto body = [&] { return step.body.run(copies, step.made, /*finds_leaves=*/true); };
  const size_t known_leaves = leaves().size();
  auto recorded = std::make_shared<RecordedStep>();
  std::unique_ptr<TraceScope> scope = replayer_->prepare_trace();
  graph::Trace traced;
  try {
    traced = trace(step, body, copies, *recorded);
  } catch (const c10::OutOfMemoryError&) {
    // A traced run may need more memory than the replay does, and a check is not worth the run.
    if (!earlier) throw;
    scope->forget_run();
    plan_update(step, *earlier);
    return earlier;
  }
  const auto take_back = [&] {
    traced.outputs.clear();
    traced.undo.restore();
    scope->forget_run();
  };

  if (earlier) {
    const std::string change =
        traced.obstacle.empty() ? earlier->difference_to(*recorded) : "now " + traced.obstacle;
    if (change.empty()) {
      earlier->epoch = rechecks_.epoch();
      take_back();
      return earlier;
    }
    if (earlier->has_script && traced.obstacle.empty()) {
      take_back();
      scope.reset();
      return recheck_results(step, std::move(earlier), check);
    }
    earlier.reset();
    if (check == Recheck::mid_epoch && traced.obstacle.empty()) take_back();
    follow_change(change, check);
  }
  if (traced.obstacle.empty())
    traced.obstacle = recorded->compile(step.ending(), *replayer_, copies, body);
  const bool is_replayed = traced.obstacle.empty();
  if (is_replayed) {
    take_back();
  } else {
    recorded.reset();
    step.update.reset();
    step.outputs = std::move(traced.outputs);
  }
  const bool has_new_leaves = leaves().size() > known_leaves;
  if (has_new_leaves || !step.made.is_unlike_later) keep(recorded, traced.obstacle, has_new_leaves);
  return recorded;
}

// Where TorchScript may have rewritten the graph, only other results show that the step has
// changed.
std::shared_ptr<RecordedStep> Capturer::recheck_results(CurrentStep& step,
                                                        std::shared_ptr<RecordedStep> earlier,
                                                        Recheck check) {
  std::string difference;
  if (earlier->compile(Ending::gradients, *replayer_, step.inputs, {}).empty()) {
    const graph::Undo undo(earlier->effects);
    difference =
        run_checked(earlier->replay(Ending::gradients), earlier->effects, step.body, step.inputs)
            .difference;
    undo.restore();
  }
  if (difference.empty()) {
    earlier->epoch = rechecks_.epoch();
    return earlier;
  }
  earlier.reset();
  follow_change("it differs from its replay in " + difference, check);
  return record(step, nullptr, Recheck::none);
}

void Capturer::follow_change(const std::string& change, Recheck check) {
  recordings_.clear();
  if (check == Recheck::mid_epoch) {
    fail("capture", "expected the step to do the same each time, but it has changed since it was",
         " recorded: ", change,
         ". The replays since then have used the old step. Keep what changes",
         " in a tensor and change that in place, or set .capture = false");
  }
  if (const uint64_t unchecked = rechecks_.note_change(); unchecked > 0) {
    warn("capture: the step has changed, and is recorded again: ", change, ". The last ", unchecked,
         " epochs were not checked, and replayed the old step. Keep what changes in a tensor and",
         " change that in place, so that it takes effect at once");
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
