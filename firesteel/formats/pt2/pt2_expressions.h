#pragma once

// Parses arithmetic on sizes, which a .pt2 file has in two notations: Python's, as in
// `L['x'].size()[0] % 3 == 0`, and SymPy's, as in `Mul(Integer(2), Symbol('s0', integer=True))`.

#include "firesteel/graph/model/size_condition.h"

namespace firesteel::detail::pt2 {

/// An input's size, and how a message names it.
struct NamedSize {
  graph::InputSize size;
  std::string text;
};

struct SizeLookup {
  /// From an argument's keys, joined by dots, and the dimension if there is one.
  c10::function_ref<std::optional<NamedSize>(const std::string&, std::optional<int64_t>)> by_path;
  c10::function_ref<std::optional<NamedSize>(std::string_view)> by_symbol;
};

/// The expression's terms, and its text with the sizes named as `lookup` names them. Empty if it
/// has anything but numbers, known sizes and scalar functions.
std::optional<graph::SizeCondition> parse_expression(std::string_view text,
                                                     const SizeLookup& lookup);

/// The name of the symbol with which an expression of SymPy starts. Empty if it starts otherwise.
std::string_view symbol_in(std::string_view expression);

}  // namespace firesteel::detail::pt2
