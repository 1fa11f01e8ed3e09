#pragma once

// What a program's JSON says of its values: dtypes, and sizes in SymPy's notation.

#include <set>
#include <span>

#include "firesteel/graph/model/model_graph.h"

namespace firesteel::detail::pt2 {

/// A union, as `Tagged` reads it.
Dict tagged(std::string_view tag, Value value);

/// That of a tensor on the CPU whose sizes are fixed.
Dict fixed_tensor_json(c10::ScalarType dtype, bool requires_grad, at::IntArrayRef sizes,
                       at::IntArrayRef strides, int64_t offset);

/// A size with no formula becomes a symbol of which nothing is said but its example. Python runs a
/// graph without these, and works them out from the inputs whenever it traces one.
class SizeWriter {
 public:
  explicit SizeWriter(const graph::ModelGraph& graph) : graph_(graph) {}

  /// The entry of a slot among its body's `tensor_values`, `sym_int_values` or the like.
  Dict json_of(const graph::SlotType& type);
  /// The size in the file's example.
  int64_t example_of(const graph::SlotSize& size) const;
  /// For the symbols that have been written. The ranges of derived sizes, as "2*s0", are left out
  /// unless the graph `has_all_inputs` of its file.
  Dict range_constraints(bool has_all_inputs) const;

 private:
  std::string name_of(size_t symbol) const;
  std::string expression_of(size_t symbol);
  std::string note_symbols(const std::string& expression);
  Dict product_json(std::span<const graph::SlotSize> factors);

  const graph::ModelGraph& graph_;
  std::set<std::string, std::less<>> written_;  // The names of symbols.
  std::set<size_t> of_tensors_;  // The symbols that are sizes, and so cannot be negative.
  size_t unknown_numbers_ = 0;
};

}  // namespace firesteel::detail::pt2
