// Each kind of formula is one function. They are tried from the plainest on, and each must give
// every value exactly.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "firesteel/exporter/sizes/size_terms.h"

namespace firesteel::detail::exporting {
namespace {

using MaybeFit = std::optional<SizeFit>;

constexpr int64_t kLargestDivisor = 4096;
constexpr int64_t kLargestNumber = int64_t{1} << 40;

bool gives(const Series& v, c10::function_ref<int64_t(size_t)> value) {
  for (size_t t = 0; t < v.size(); ++t) {
    if (value(t) != v[t]) return false;
  }
  return true;
}

int64_t modulo(int64_t a, int64_t b) { return (a % b + b) % b; }

SizeFormula divided(SizeFormula x, int64_t d) {
  return d == 1 ? x : formula_of("_operator.floordiv", {std::move(x), {d}});
}

// (a * p + b) / d, with no remainder.
MaybeFit as_line(const Series& v, const SizeProduct& term) {
  const Series& p = term.values;
  const auto [least, most] = std::ranges::minmax_element(p);
  const size_t low = least - p.begin();
  const size_t high = most - p.begin();
  const int64_t common = std::gcd(v[high] - v[low], p[high] - p[low]);
  const int64_t a = (v[high] - v[low]) / common;
  const int64_t d = (p[high] - p[low]) / common;
  if (a == 0 || d > kLargestDivisor || std::abs(a) > (int64_t{1} << 62) / (*most + 1)) return {};
  const int64_t b = d * v[low] - a * p[low];
  for (size_t t = 0; t < v.size(); ++t) {
    if (a * p[t] + b != d * v[t]) return {};
  }
  return SizeFit{divided(scaled(term.formula, a, b), d)};
}

MaybeFit as_multiple(const Series& v, const SizeProduct& term) {
  if (term.values[0] == 0 || v[0] % term.values[0] != 0) return {};
  const int64_t a = v[0] / term.values[0];
  const auto is_it = [&](int64_t one, int64_t p) { return p != 0 && one % p == 0 && one / p == a; };
  if (!std::ranges::equal(v, term.values, is_it)) return {};
  return SizeFit{scaled(term.formula, a)};
}

// c / p
MaybeFit as_share(const Series& v, const SizeProduct& term) {
  const Series& p = term.values;
  if (std::ranges::min(p) < 1) return {};
  const size_t low = std::ranges::min_element(p) - p.begin();
  if (std::abs(v[low]) > kLargestNumber / p[low]) return {};
  const int64_t c = v[low] * p[low];
  if (count_distinct(v) < 3 || !gives(v, [&](size_t t) { return c / p[t]; })) return {};
  return SizeFit{formula_of("_operator.floordiv", {{c}, term.formula})};
}

// min(max(b ± p, least), most)
MaybeFit as_clamp(const Series& v, const SizeProduct& term) {
  const Series& p = term.values;
  const int64_t least = std::ranges::min(v);
  const int64_t most = std::ranges::max(v);
  for (const int64_t sign : {1, -1}) {
    MaybeFit found;
    std::optional<int64_t> found_b;
    for (size_t on_line = 0; on_line < v.size(); ++on_line) {
      const int64_t b = v[on_line] - sign * p[on_line];
      const auto line = [&](size_t t) { return b + sign * p[t]; };
      if (b == found_b || !gives(v, [&](size_t t) { return std::clamp(line(t), least, most); }))
        continue;
      if (found) return SizeFit{found->formula, false};
      SizeFormula formula = scaled(term.formula, sign, b);
      if (!gives(v, [&](size_t t) { return std::min(line(t), most); }))
        formula = formula_of("torch.sym_max", {formula, {least}});
      if (!gives(v, [&](size_t t) { return std::max(line(t), least); }))
        formula = formula_of("torch.sym_min", {formula, {most}});
      const auto is_within = [&](int64_t one) { return one > least && one < most; };
      found = SizeFit{std::move(formula), std::ranges::any_of(v, is_within)};
      found_b = b;
    }
    if (found) return found;
  }
  return {};
}

// g * ((p + b) / d), which also rounds up and to a multiple.
MaybeFit as_steps(const Series& v, const SizeProduct& term) {
  const Series& p = term.values;
  const int64_t g = std::accumulate(v.begin(), v.end(), int64_t{0}, std::gcd<int64_t, int64_t>);
  MaybeFit found;
  for (int64_t d = 2; d <= kLargestDivisor; ++d) {
    int64_t least = std::numeric_limits<int64_t>::min();
    int64_t most = std::numeric_limits<int64_t>::max();
    for (size_t t = 0; t < v.size() && least <= most; ++t) {
      least = std::max(least, v[t] / g * d - p[t]);
      most = std::min(most, v[t] / g * d - p[t] + d - 1);
    }
    if (least > most) continue;
    if (found) return SizeFit{found->formula, false};
    const int64_t b = std::clamp(least > 0 ? d - 1 : 0, least, most);
    found = SizeFit{scaled(divided(scaled(term.formula, 1, b), d), g), least == most};
  }
  return found;
}

// (b ± p) % d, or that plus 1, as padding is.
MaybeFit as_remainder(const Series& v, const SizeProduct& term) {
  const Series& p = term.values;
  MaybeFit found;
  for (const int64_t offset : {0, 1}) {
    for (const int64_t sign : {1, -1}) {
      for (int64_t d = std::max<int64_t>(std::ranges::max(v) + 1 - offset, 2); d <= kLargestDivisor;
           ++d) {
        const int64_t b = modulo(v[0] - offset - sign * p[0], d);
        if (!gives(v, [&](size_t t) { return modulo(b + sign * p[t], d) + offset; })) continue;
        if (found) return SizeFit{found->formula, false};
        const SizeFormula rest = formula_of("_operator.mod", {scaled(term.formula, sign, b), {d}});
        found = SizeFit{scaled(rest, 1, offset)};
      }
      if (found) return found;
    }
  }
  return {};
}

// int(p * 0.15) and round(p * 0.15), in the arithmetic of doubles, as C++ has it.
MaybeFit as_percentage(const Series& v, const SizeProduct& term) {
  MaybeFit found;
  for (const double half : {0.0, 0.5}) {
    for (int percent = 1; percent < 1000; ++percent) {
      const double factor = percent / 100.0;
      const auto value = [&](size_t t) {
        return static_cast<int64_t>(static_cast<double>(term.values[t]) * factor + half);
      };
      if (!gives(v, value)) continue;
      if (found) return SizeFit{found->formula, false};
      SizeFormula real =
          formula_of("_operator.mul", {formula_of("torch.sym_float", {term.formula}), {factor}});
      if (half > 0) real = formula_of("_operator.add", {real, {half}});
      found = SizeFit{formula_of("math.trunc", {real})};
    }
    if (found) return found;
  }
  return {};
}

// The smaller or the larger of two, their quotient, or a sum of them.
MaybeFit as_pair(const Series& v, const SizeProduct& first, const SizeProduct& second) {
  const Series& p = first.values;
  const Series& q = second.values;
  const auto of_both = [&](std::string_view function) {
    return SizeFit{formula_of(function, {first.formula, second.formula})};
  };
  if (gives(v, [&](size_t t) { return std::min(p[t], q[t]); })) return of_both("torch.sym_min");
  if (gives(v, [&](size_t t) { return std::max(p[t], q[t]); })) return of_both("torch.sym_max");
  if (gives(v, [&](size_t t) { return q[t] > 0 && p[t] % q[t] == 0 ? p[t] / q[t] : v[t] + 1; }))
    return of_both("_operator.floordiv");
  for (const int64_t a : {1, -1, 2, -2}) {
    const auto rest = [&](size_t t) { return v[t] - a * q[t]; };
    for (const int64_t c : {1, 2, 3}) {
      const int64_t b = rest(0) - c * p[0];
      if (!gives(v, [&](size_t t) { return c * p[t] + a * q[t] + b; })) continue;
      return SizeFit{
          formula_of("_operator.add", {scaled(first.formula, c, b), scaled(second.formula, a)})};
    }
  }
  return {};
}

class WholeFitter {
 public:
  WholeFitter(const std::vector<Series>& sizes, size_t traces)
      : sizes_(products_of(sizes, traces, 1)),
        pairs_(products_of(sizes, traces, 2)),
        products_(products_of(sizes, traces, 4)) {}

  // `depth` counts the factors that may still be split off.
  MaybeFit fit(const Series& v, int depth) const {
    if (count_distinct(v) == 1) return SizeFit{{v[0]}};
    const auto same = std::ranges::find(products_, v, &SizeProduct::values);
    if (same != products_.end()) return SizeFit{same->formula};
    if (MaybeFit found = first_of(v, products_, as_multiple)) return found;
    if (MaybeFit found = first_of(v, products_, as_line)) return found;
    for (const SizeProduct& first : depth == kMostFactors ? pairs_ : sizes_) {
      for (const SizeProduct& second : sizes_) {
        if (MaybeFit found = as_pair(v, first, second)) return found;
      }
    }
    for (const auto kind : {as_clamp, as_steps, as_remainder, as_percentage, as_share}) {
      if (MaybeFit found = first_of(v, depth == kMostFactors ? pairs_ : sizes_, kind)) return found;
    }
    return depth > 0 ? with_factor(v, depth - 1) : std::nullopt;
  }

  static constexpr int kMostFactors = 2;

 private:
  static MaybeFit first_of(const Series& v, const std::vector<SizeProduct>& terms,
                           MaybeFit (*kind)(const Series&, const SizeProduct&)) {
    for (const SizeProduct& term : terms) {
      if (MaybeFit found = kind(v, term)) return found;
    }
    return {};
  }

  MaybeFit with_factor(const Series& v, int depth) const {
    for (const auto& [formula, p] : sizes_) {
      if (!gives(v, [&, &p = p](size_t t) { return p[t] > 0 ? v[t] - v[t] % p[t] : v[t] + 1; }))
        continue;
      Series rest(v.size());
      std::ranges::transform(v, p, rest.begin(), std::divides());
      if (const MaybeFit found = fit(rest, depth))
        return SizeFit{formula_of("_operator.mul", {formula, found->formula}), found->is_certain};
    }
    return {};
  }

  std::vector<SizeProduct> sizes_;
  std::vector<SizeProduct> pairs_;
  std::vector<SizeProduct> products_;
};

// max(f, 1), where f is found from the traces in which it is more than 1.
MaybeFit as_at_least_one(const Series& v, const std::vector<Series>& sizes) {
  Series larger;
  std::vector<Series> their_sizes(sizes.size());
  for (size_t t = 0; t < v.size(); ++t) {
    if (v[t] == 1) continue;
    larger.push_back(v[t]);
    for (size_t i = 0; i < sizes.size(); ++i) their_sizes[i].push_back(sizes[i][t]);
  }
  if (count_distinct(larger) < 3) return {};
  MaybeFit found = WholeFitter(their_sizes, larger.size()).fit(larger, 0);
  if (!found) return {};
  found->formula = formula_of("torch.sym_max", {found->formula, {1}});
  const auto value = [&](size_t t) { return found->formula.evaluate(sizes, t).toInt(); };
  return gives(v, value) ? found : std::nullopt;
}

}  // namespace

std::optional<SizeFit> fit_whole(const Series& wanted, const std::vector<Series>& sizes) {
  const auto is_huge = [](int64_t one) { return one > kLargestNumber || one < -kLargestNumber; };
  if (count_distinct(wanted) == 1) return SizeFit{{wanted[0]}};
  if (std::ranges::any_of(wanted, is_huge)) return {};
  MaybeFit found = WholeFitter(sizes, wanted.size()).fit(wanted, WholeFitter::kMostFactors);
  return found || std::ranges::min(wanted) != 1 ? found : as_at_least_one(wanted, sizes);
}

}  // namespace firesteel::detail::exporting
