#pragma once

#include "firesteel/graph/model/model_graph.h"

namespace firesteel::detail::pt2 {

/// The members of an archive that describe one program.
struct ProgramFiles {
  std::string json;
  std::string example;
};

ProgramFiles program_files(const graph::ModelGraph& graph);

}  // namespace firesteel::detail::pt2
