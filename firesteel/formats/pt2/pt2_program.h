#pragma once

#include "firesteel/core/value.h"
#include "firesteel/graph/model/model_graph.h"

namespace firesteel::detail::pt2 {

struct Pt2Graph {
  graph::ModelGraph graph;
  /// A node that names a floating dtype, so that the weights cannot be cast. Empty if none does.
  std::string names_dtype;
};

/// The graph in the JSON of one program, analysed and ready to run. `namespaces` are those whose
/// operators it may call beside "aten". `is_training` is its mode, if the archive says so.
Pt2Graph read_program(const Dict& program, const std::vector<std::string>& namespaces,
                      std::optional<bool> is_training);

}  // namespace firesteel::detail::pt2
