#include <algorithm>
#include <cmath>

#include "firesteel/exporter/sizes/size_terms.h"

namespace firesteel::detail::exporting {
namespace {

using Reals = std::vector<double>;

SizeFormula as_real(SizeFormula whole) { return formula_of("torch.sym_float", {std::move(whole)}); }

// `c * x + b`, if that gives `v`. The ends of the range give the most exact `c`.
std::optional<SizeFit> on_line(const Reals& v, const Reals& x, SizeFormula formula,
                               bool has_offset) {
  if (!std::ranges::all_of(x, [](double one) { return std::isfinite(one); })) return {};
  const size_t low = std::ranges::min_element(x) - x.begin();
  const size_t high = std::ranges::max_element(x) - x.begin();
  double c = has_offset ? (v[high] - v[low]) / (x[high] - x[low]) : v[high] / x[high];
  if (is_about(c, 1)) c = 1;
  const double b = has_offset ? v[low] - c * x[low] : 0;
  for (size_t t = 0; t < v.size(); ++t) {
    if (!is_about(c * x[t] + b, v[t])) return {};
  }
  if (c != 1) formula = formula_of("_operator.mul", {std::move(formula), {c}});
  return SizeFit{b == 0 ? formula : formula_of("_operator.add", {formula, {b}})};
}

// (p + shift) to a power, as in 1.0 / (n - 1) and 1 / sqrt(n).
std::optional<SizeFit> as_power(const Reals& v, const SizeProduct& term, bool has_offset) {
  for (const int64_t shift : {0, -1, 1}) {
    for (const double power : {1.0, -1.0, 0.5, -0.5}) {
      Reals x;
      for (const int64_t p : term.values) x.push_back(std::pow(p + shift, power));
      SizeFormula formula = as_real(scaled(term.formula, 1, shift));
      if (std::abs(power) < 1) formula = formula_of("_operator.pow", {formula, {0.5}});
      if (power < 0) formula = formula_of("_operator.truediv", {{1.0}, formula});
      if (auto found = on_line(v, x, std::move(formula), has_offset)) return found;
    }
  }
  return {};
}

std::optional<SizeFit> as_ratio(const Reals& v, const SizeProduct& over, const SizeProduct& under) {
  Reals x;
  for (size_t t = 0; t < v.size(); ++t)
    x.push_back(static_cast<double>(over.values[t]) / static_cast<double>(under.values[t]));
  return on_line(v, x,
                 formula_of("_operator.truediv", {as_real(over.formula), as_real(under.formula)}),
                 false);
}

}  // namespace

bool is_about(double a, double b) {
  return a == b || (std::isnan(a) && std::isnan(b)) ||
         (std::isfinite(a - b) && std::abs(a - b) <= 5e-7 * std::max(std::abs(a), std::abs(b)));
}

std::optional<SizeFit> fit_real(const Reals& wanted, const std::vector<Series>& sizes) {
  const auto is_first = [&](double one) {
    return one == wanted[0] || (std::isnan(one) && std::isnan(wanted[0]));
  };
  if (std::ranges::all_of(wanted, is_first)) return SizeFit{{wanted[0]}};
  const auto is_whole = [](double one) { return std::abs(one) < 0x1p53 && one == std::floor(one); };
  if (std::ranges::all_of(wanted, is_whole)) {
    if (const auto found = fit_whole({wanted.begin(), wanted.end()}, sizes))
      return SizeFit{as_real(found->formula), found->is_certain};
  }
  const std::vector<SizeProduct> products = products_of(sizes, wanted.size(), 3);
  for (const bool has_offset : {false, true}) {
    for (const SizeProduct& term : products) {
      if (auto found = as_power(wanted, term, has_offset)) return found;
    }
  }
  const std::vector<SizeProduct> singles = products_of(sizes, wanted.size(), 1);
  for (const SizeProduct& over : singles) {
    for (const SizeProduct& under : singles) {
      if (auto found = as_ratio(wanted, over, under)) return found;
    }
  }
  return {};
}

}  // namespace firesteel::detail::exporting
