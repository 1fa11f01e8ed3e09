#pragma once

// Finds how a number follows the sizes of tensors, from what both were in several traces.

#include <ATen/core/ivalue.h>

#include <optional>
#include <string_view>
#include <vector>

namespace firesteel::detail::exporting {

/// One value for each trace.
using Series = std::vector<int64_t>;

/// A constant, a known size, or a function of other formulas.
struct SizeFormula {
  c10::IValue constant;
  std::optional<size_t> size;  ///< An index of the sizes that were known.
  std::string_view function;   ///< As PyTorch names it: "_operator.mul".
  std::vector<SizeFormula> operands;

  c10::IValue evaluate(const std::vector<Series>& sizes, size_t trace) const;
};

struct SizeFit {
  SizeFormula formula;
  /// False if other formulas of its kind fit too. More traces near its steps would tell.
  bool is_certain = true;
};

/// The simplest formula of `sizes` that gives `wanted`. The sizes may go on for more traces, which
/// it does not look at.
std::optional<SizeFit> fit_whole(const Series& wanted, const std::vector<Series>& sizes);
/// The same for real numbers, within the rounding of a float.
std::optional<SizeFit> fit_real(const std::vector<double>& wanted,
                                const std::vector<Series>& sizes);

bool is_about(double a, double b);

}  // namespace firesteel::detail::exporting
