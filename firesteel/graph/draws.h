#pragma once

// Random numbers in a graph. A random call takes the generator's next numbers in each run. The one
// exception is a function that rewinds the generator to take the same numbers again, as activation
// checkpointing does over dropout.

#include <ATen/core/Generator.h>
#include <c10/util/FunctionRef.h>

#include "firesteel/graph/graph.h"

namespace firesteel::detail::graph {

/// Follows a generator through a trace, to give each random call its `Node::draw`.
class DrawFinder {
 public:
  explicit DrawFinder(at::Generator generator);

  /// Runs a call that may be random, and returns its `draw`.
  std::optional<size_t> run(c10::function_ref<void()> call);
  /// Whether the generator moved only by those calls, and by rewinding to before one of them, and
  /// is now where the last new draw left it. If not, no graph can describe the function.
  bool can_be_replayed() const;
  /// Whether the generator was seeded since this was made, and has given no number since.
  bool was_just_seeded() const;

 private:
  at::Generator generator_;
  std::vector<at::Tensor> states_;  // Before each draw, and after the last.
  bool is_lost_ = false;
};

/// Runs a graph's random calls so that those with the same `draw` get the same numbers.
class DrawRepeater {
 public:
  DrawRepeater(const Graph& graph, at::Generator generator);

  bool has_repeats() const { return !repeated_.empty(); }
  /// Runs `call`, which is that of `node`.
  void run(const Node& node, c10::function_ref<void()> call);

 private:
  struct RepeatedDraw {
    const Node* first;
    at::Tensor state;  // Before `first`, in this run.
  };

  at::Generator generator_;
  std::unordered_map<size_t, RepeatedDraw> repeated_;
};

}  // namespace firesteel::detail::graph
