#pragma once

#include <array>

#include "firesteel/devices/replay.h"
#include "firesteel/graph/difference.h"
#include "firesteel/train/capture/recheck_schedule.h"
#include "firesteel/train/forward/parts.h"

namespace firesteel::detail::capture {

/// How far a replay goes. One trace serves all three.
enum class Ending : uint8_t {
  gradients,             ///< It is cut before the update, and returns the raw gradients.
  update_and_gradients,  ///< It takes the optimizer's step, and returns the clipped gradients.
  update,                ///< As that, but the optimizer's gradients are not returned.
};

/// The trace of a step on one shape of batch, and the replays that were made of it.
struct RecordedStep {
  /// Moves the graph out of a trace that met no obstacle. `made` is what the traced run predicted.
  void take(graph::Trace& trace, const Prediction& made, const RecheckSchedule& now);
  /// Whether it must be traced again, since something that it read has been replaced or moved.
  bool is_stale() const;
  /// The first difference between the two steps, or "". Calls whose results are unused do not
  /// count.
  std::string difference_to(const RecordedStep& now) const;
  /// Whether the graph of `now` may differ although the step has not changed, so that only the two
  /// steps' results can tell.
  bool may_equal(const RecordedStep& now) const;

  /// Makes the replay with that ending, unless there is one. Returns the obstacle, or "".
  std::string compile(Ending ending, Replayer& replayer, at::TensorList inputs,
                      graph::TracedBody body);
  Replay& replay(Ending ending) const { return *replays.at(static_cast<size_t>(ending)); }

  graph::GraphAndBindings traced;
  graph::Effects effects;
  bool has_script = false;  ///< As `graph::Trace::has_script`.
  /// Whether this is the step's first call, which may also fill a buffer or check something once.
  bool is_first_call = false;
  /// A later trace that TorchScript has rewritten, and that gave the same results. Checks use it.
  std::optional<graph::GraphAndBindings> rewritten;
  /// What the outputs do not hold: `y_pred` without its tensors, and the count without its tensor.
  std::shared_ptr<const void> shell;
  std::optional<Count> count;

  /// For each of the optimizer's parameters, whether the step gives it a gradient.
  std::vector<bool> has_gradient;
  /// The outputs that are those gradients.
  std::vector<size_t> stepped_outputs;
  /// Of the FusedUpdate in the graph. It is empty if the graph has none.
  std::vector<int64_t> update_signature;

  uint64_t epoch = 0;  ///< In which it was traced last.
  std::array<std::unique_ptr<Replay>, 3> replays;
};

}  // namespace firesteel::detail::capture
