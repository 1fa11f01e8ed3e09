#pragma once

// What the sizes of a model's inputs must satisfy. An export keeps one side of each Python `if` on
// a size, so its graph is wrong for sizes that would have taken the other.

#include <c10/util/FunctionRef.h>

#include <optional>
#include <string>
#include <vector>

#include "firesteel/graph/model/scalar_functions.h"

namespace firesteel::detail::graph {

/// A size of an input, or with no `dim` the value of an input that is a number.
struct InputSize {
  size_t input = 0;
  std::optional<int64_t> dim;
};

/// A constant, a size, or a function of the results of the terms before it.
struct SizeTerm {
  c10::IValue constant;
  std::optional<InputSize> size;
  ScalarFunction function = nullptr;
  size_t count = 0;
};

struct SizeCondition {
  std::string text;             ///< As "x.size(0) % 3 == 0".
  std::vector<SizeTerm> terms;  ///< In postfix order.

  bool holds(c10::ArrayRef<c10::IValue> inputs) const;
};

}  // namespace firesteel::detail::graph
