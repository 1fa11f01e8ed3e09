#include "firesteel/exporter/sizes/size_terms.h"

#include <algorithm>
#include <set>

#include "firesteel/graph/model/scalar_functions.h"

namespace firesteel::detail::exporting {
namespace {

constexpr size_t kMostProducts = 2000;
// So that the fits can multiply two such values.
constexpr int64_t kLargestProduct = int64_t{1} << 40;

}  // namespace

c10::IValue SizeFormula::evaluate(const std::vector<Series>& sizes, size_t trace) const {
  if (size) return sizes[*size][trace];
  if (function.empty()) return constant;
  std::vector<c10::IValue> values;
  values.reserve(operands.size());
  for (const SizeFormula& operand : operands) values.push_back(operand.evaluate(sizes, trace));
  return graph::find_scalar_function(function.substr(function.find('.') + 1),
                                     values.size())(values);
}

SizeFormula formula_of(std::string_view function, std::vector<SizeFormula> operands) {
  return {.function = function, .operands = std::move(operands)};
}

SizeFormula scaled(SizeFormula x, int64_t a, int64_t b) {
  if (a != 1) x = formula_of("_operator.mul", {std::move(x), {a}});
  return b == 0 ? x : formula_of("_operator.add", {std::move(x), {b}});
}

std::vector<SizeProduct> products_of(const std::vector<Series>& sizes, size_t traces, int degree) {
  std::vector<SizeProduct> all;
  std::set<Series> seen;
  const auto add = [&](SizeFormula formula, const Series& values) {
    if (count_distinct(values) > 1 && seen.insert(values).second)
      all.push_back({std::move(formula), values});
  };
  for (size_t i = 0; i < sizes.size(); ++i)
    add({.size = i}, {sizes[i].begin(), sizes[i].begin() + static_cast<ptrdiff_t>(traces)});
  const size_t singles = all.size();
  for (size_t first = 0; --degree > 0;) {
    for (const size_t last = all.size(); first < last && all.size() < kMostProducts; ++first) {
      for (size_t i = 0; i < singles; ++i) {
        Series values = all[first].values;
        bool is_small = true;
        for (size_t t = 0; t < traces; ++t) {
          is_small &= !__builtin_mul_overflow(values[t], all[i].values[t], &values[t]) &&
                      values[t] < kLargestProduct;
        }
        if (is_small)
          add(formula_of("_operator.mul", {all[first].formula, all[i].formula}), values);
      }
    }
  }
  return all;
}

size_t count_distinct(Series values) {
  std::ranges::sort(values);
  return std::unique(values.begin(), values.end()) - values.begin();
}

}  // namespace firesteel::detail::exporting
