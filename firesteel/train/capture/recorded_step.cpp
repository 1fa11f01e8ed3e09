#include "firesteel/train/capture/recorded_step.h"

#include <algorithm>

#include "firesteel/graph/passes/passes.h"

namespace firesteel::detail::capture {

bool RecordedStep::is_stale() const {
  return !traced.bindings.are_current(traced.graph) ||
         std::ranges::any_of(replays, [](const auto& one) { return one && one->is_stale(); });
}

std::string RecordedStep::difference_to(const RecordedStep& now) const {
  const auto live = [](graph::BoundGraph bound) {
    graph::remove_dead_nodes(bound.graph, {});
    return bound;
  };
  return graph::first_difference(live(traced), live(now.traced));
}

std::string RecordedStep::compile(Ending ending, Replayer& replayer, at::TensorList inputs,
                                  graph::TracedBody body) {
  std::unique_ptr<Replay>& wanted = replays.at(static_cast<size_t>(ending));
  if (wanted) return "";
  graph::PassOptions options{.keeps_update = ending != Ending::gradients};
  if (ending == Ending::update) options.unused_outputs = stepped_outputs;
  CompiledStep compiled =
      replayer.compile(graph::run_passes(traced.graph, options), traced.bindings, inputs, body);
  wanted = std::move(compiled.replay);
  return compiled.obstacle;
}

}  // namespace firesteel::detail::capture
