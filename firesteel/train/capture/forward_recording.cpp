// The calls of a ForwardCapturer that trace: to make a recording, or to check one.

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/autocast_mode.h>
#include <c10/util/ScopeExit.h>

#include <algorithm>

#include "firesteel/train/capture/forward_capturer.h"
#include "firesteel/train/capture/step_inputs.h"

namespace firesteel::detail::capture {

std::vector<at::Tensor> ForwardCapturer::batch_of(const Parts& batch, at::TensorList inputs) const {
  std::vector<at::Tensor> tensors(batch.tensors.size());
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (batch.tensors[i].defined()) tensors[i] = inputs[places_[i]];
  }
  return tensors;
}

graph::Trace ForwardCapturer::trace(at::TensorList copies, graph::TracedBody body) {
  graph::Trace traced =
      graph::trace({.device = device_,
                    .generator = replayer_->generator(),
                    .name_of = [this](const c10::Storage& it) { return watch_->name_of(it); },
                    .skips_products = settings_.is_fixed && !settings_.is_shared,
                    .shares_generator = true},
                   copies, body);
  // XLA rewinds the graph's generator after it has compiled, over any draws of other threads.
  if (std::ranges::count(traced.undo.effects().generators, traced.bindings.generator) == 0)
    traced.bindings.generator = at::detail::createCPUGenerator();
  return traced;
}

// A replay rounds differently from the traced run. So where that run can be taken back, the replay
// takes this call too, and results do not depend on which calls were traced.
Prediction ForwardCapturer::record(const Parts& batch, ForwardPass forward, RecordedStep* earlier,
                                   Recheck check) {
  const InputCopies copies(inputs_);
  Prediction made;
  const auto body = [&] {
    // A cast that autocast has cached would be a constant, and miss the weight's changes.
    const bool caches = at::autocast::is_autocast_cache_enabled();
    const auto restore =
        c10::make_scope_exit([&] { at::autocast::set_autocast_cache_enabled(caches); });
    at::autocast::set_autocast_cache_enabled(false);
    made = forward(batch_of(batch, copies.tensors()));
    const auto tensors = std::exchange(made.parts.tensors, {});
    return std::vector<at::Tensor>(tensors.begin(), tensors.end());
  };
  if (earlier == nullptr) replayer_->make_room();
  std::unique_ptr<TraceScope> scope = replayer_->prepare_trace();
  graph::Trace traced;
  try {
    traced = trace(copies.tensors(), body);
  } catch (const c10::OutOfMemoryError&) {
    if (settings_.capture) throw;
    scope->forget_run();
    give_up("its recording ran out of memory");
    return forward(batch.tensors);
  }
  if (made.parts.is_opaque)
    traced.obstacle = "its result is more than tensors, numbers, strings and containers";
  std::vector<at::Tensor> originals(inputs_.size());
  for (size_t i = 0; i < places_.size(); ++i) {
    if (batch.tensors[i].defined()) originals[places_[i]] = batch.tensors[i];
  }
  copies.pass_writes_on(originals, traced);

  const RecordedStep* recorded = nullptr;
  if (traced.obstacle.empty()) {
    RecordedStep now;
    now.take(traced, made, rechecks_);
    if (earlier != nullptr && confirms(*earlier, now, check)) {
      recorded = earlier;
    } else {
      traced.obstacle = now.compile(Ending::gradients, *replayer_, copies.tensors(), body);
      if (traced.obstacle.empty()) recorded = &keep(std::move(now));
    }
  }
  if (recorded == nullptr) recordings_.erase(key_);
  // It does not give up at once, since a first call may just fill a cache.
  if (std::exchange(met_obstacle_, recorded == nullptr) && met_obstacle_) give_up(traced.obstacle);

  const graph::Effects& effects = traced.undo.effects();
  const bool must_stay =
      settings_.is_shared && !(effects.changed.empty() && effects.generators.empty());
  if (!traced.is_hollow && (recorded == nullptr || must_stay)) {
    made.parts.tensors.assign(traced.outputs.begin(), traced.outputs.end());
    return made;
  }
  traced.outputs.clear();
  traced.undo.restore();
  scope->forget_run();
  scope.reset();
  return recorded != nullptr ? replay(*recorded) : forward(batch.tensors);
}

bool ForwardCapturer::confirms(RecordedStep& earlier, const RecordedStep& now, Recheck check) {
  const std::string change = earlier.difference_to(now);
  if (change.empty()) {
    earlier.epoch = now.epoch;
    earlier.shell = now.shell;
    earlier.is_first_call = false;
    return true;
  }
  const bool is_harmless = check == Recheck::epoch_start || earlier.may_equal(now);
  recordings_.clear();
  if (is_harmless) return false;
  fail("capture", "expected ", settings_.subject,
       " to do the same each time, but it has changed since it was recorded: ", change,
       ". The replays since then have used the old one. Keep what changes in a tensor and change",
       " that in place, or set .capture = false");
}

RecordedStep& ForwardCapturer::keep(RecordedStep recorded) {
  if (recordings_.size() >= most_shapes()) {
    std::erase_if(recordings_,
                  [&](const auto& entry) { return !shapes_.holds(entry.second.shape); });
  }
  return recordings_[key_] = {std::move(recorded), ShapeBudget::shape_of(key_)};
}

}  // namespace firesteel::detail::capture
