#pragma once

// The parts that formulas of sizes are built from.

#include "firesteel/exporter/sizes/size_formula.h"

namespace firesteel::detail::exporting {

SizeFormula formula_of(std::string_view function, std::vector<SizeFormula> operands);
/// `a * x + b`, without what would do nothing.
SizeFormula scaled(SizeFormula x, int64_t a, int64_t b = 0);

/// A formula, with its value in each trace.
struct SizeProduct {
  SizeFormula formula;
  Series values;
};

/// The sizes that vary in the first `traces`, then products of two of them, and so on up to
/// `degree`. No two have the same values.
std::vector<SizeProduct> products_of(const std::vector<Series>& sizes, size_t traces, int degree);

size_t count_distinct(Series values);

}  // namespace firesteel::detail::exporting
