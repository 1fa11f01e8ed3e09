#pragma once

// How Python calls a program: the trees of its arguments and of its result, and their leaves.

#include "firesteel/graph/model/model_graph.h"

namespace firesteel::detail::pt2 {

struct CallForm {
  /// That of the graph's own file, for as long as the inputs or the outputs are those that it had.
  explicit CallForm(const graph::ModelGraph& graph);

  /// As a file has them, in JSON.
  std::string in_spec;
  std::string out_spec;
  std::vector<std::string> argument_names;
  Dict named_tuples;  ///< The fields of those in the trees.
  bool has_recorded_inputs = false;

  struct Leaf {
    const graph::ModelPort* port;  ///< One of the graph's `inputs` or `fixed_inputs`.
    std::string path;              ///< As a port's.
  };
  std::vector<Leaf> inputs;
  std::vector<graph::ModelArgument> outputs;

 private:
  void take_recorded_inputs(const graph::ModelGraph& graph);
  void make_inputs(const graph::ModelGraph& graph);
  Dict result_tree(const graph::ModelGraph& graph, const Value& result);
};

}  // namespace firesteel::detail::pt2
