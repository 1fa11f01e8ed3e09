#include "firesteel/train/capture/recorded_step.h"

#include <algorithm>

#include "firesteel/graph/passes/passes.h"

namespace firesteel::detail::capture {

void RecordedStep::take(graph::Trace& trace, const Prediction& made, const RecheckSchedule& now) {
  traced = {std::move(trace.graph), std::move(trace.bindings)};
  effects = trace.undo.effects();
  has_script = trace.has_script;
  is_first_call = now.steps() == 1;
  shell = made.shell;
  count = made.count;
  epoch = now.epoch();
}

bool RecordedStep::is_stale() const {
  return !traced.bindings.are_current(traced.graph) ||
         std::ranges::any_of(replays, [](const auto& one) { return one && one->is_stale(); });
}

std::string RecordedStep::difference_to(const RecordedStep& now) const {
  const graph::GraphAndBindings& before = rewritten ? *rewritten : traced;
  if (graph::first_difference(before, now.traced).empty()) return "";
  const auto live = [](graph::GraphAndBindings bound) {
    graph::remove_dead_nodes(bound.graph, {});
    return bound;
  };
  return graph::first_difference(live(before), live(now.traced));
}

bool RecordedStep::may_equal(const RecordedStep& now) const {
  const auto calls = [](const RecordedStep& step) {
    return std::ranges::count_if(step.traced.graph.nodes, [](const graph::Node& node) {
      return node.stage != graph::Stage::update;
    });
  };
  return has_script || (is_first_call && calls(*this) > calls(now));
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
