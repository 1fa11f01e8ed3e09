#pragma once

// Python turns a program into source code, so the names in it must be fit for that.

#include <set>
#include <string>

#include "firesteel/graph/model/model_graph.h"

namespace firesteel::detail::pt2 {

/// Gives out names of variables, each once.
class PythonNames {
 public:
  /// `wanted` itself, if that is valid and free.
  std::string take(std::string_view wanted);
  /// As "linear_7".
  std::string numbered(std::string_view stem);

 private:
  std::set<std::string> taken_;
  size_t count_ = 0;
};

/// Refuses a weight that a module in Python cannot hold under its name.
void require_python_attributes(const graph::ModelGraph& graph);

}  // namespace firesteel::detail::pt2
