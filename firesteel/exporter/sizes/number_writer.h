#pragma once

// Adds to a graph the nodes that compute a number from the sizes of its tensors.

#include <functional>
#include <map>

#include "firesteel/exporter/sizes/size_formula.h"
#include "firesteel/graph/model/model_graph.h"

namespace firesteel::detail::exporting {

/// A number whose formula is not settled.
struct OpenNumber {
  enum class Why : uint8_t { ambiguous, disproved, unexplained };

  Why why;
  std::string place;           ///< As "the argument 'size' of aten.view.default".
  std::vector<double> values;  ///< One for each trace.
};

class NumberWriter {
 public:
  /// The formulas come from the first `fitted` traces. Those that are not settled go to `open`.
  NumberWriter(graph::ModelBody& body, size_t fitted, std::vector<OpenNumber>& open)
      : body_(body), fitted_(fitted), open_(open) {}

  /// Later numbers may follow this size.
  void add_size(graph::Slot tensor, size_t dim, const Series& values);
  /// `values` has the number in each trace.
  graph::ModelArgument write(const std::vector<c10::IValue>& values);

  /// Says what the next number is for.
  std::function<std::string()> place;

 private:
  struct Source {
    graph::Slot tensor;
    int64_t dim;
    graph::Slot size = graph::kNoSlot;  // Until a node reads it.
  };

  graph::ModelArgument add_nodes(const SizeFormula& formula);
  graph::Slot add_node(std::string_view name, std::vector<graph::ModelArgument> arguments);

  graph::ModelBody& body_;
  size_t fitted_;
  std::vector<OpenNumber>& open_;
  std::vector<Series> sizes_;
  std::vector<Source> sources_;  // One for each of those.
  std::map<std::pair<bool, Series>, graph::ModelArgument> written_;
};

}  // namespace firesteel::detail::exporting
