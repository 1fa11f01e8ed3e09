#include "firesteel/backends/xla/ops/support/axis_map.h"

#include <algorithm>

namespace firesteel::detail::xla {
namespace {

// `x` at `places` along `dim`. Places in order, each perhaps repeated alike, need no gather.
Lazy at_places(const Lazy& x, int64_t dim, const std::vector<int32_t>& places) {
  const int64_t count = std::ssize(places);
  const int64_t repeats = count / x.size(dim);
  bool is_regular = repeats * x.size(dim) == count;
  for (int64_t i = 0; is_regular && i < count; ++i) is_regular = places[i] == i / repeats;
  if (!is_regular) return take(x, dim, table({count}, places));
  Shape spread(x.shape());
  spread.insert(spread.begin() + dim + 1, repeats);
  return broadcast_to(unsqueeze(x, dim + 1), spread);
}

}  // namespace

AxisMap AxisMap::transposed() const {
  AxisMap map{std::ssize(rows), std::vector<Taps>(inputs)};
  for (int64_t output = 0; output < std::ssize(rows); ++output) {
    for (const Tap& tap : rows[output]) map.rows[tap.input].push_back({output, tap.weight});
  }
  return map;
}

Lazy AxisMap::apply(const Lazy& x, int64_t dim) const {
  require(x.size(dim) == inputs, "a dimension of the expected size");
  const int64_t width = std::max<int64_t>(std::ssize(std::ranges::max(rows, {}, &Taps::size)), 1);
  std::vector<int32_t> places;
  std::vector<double> weights;
  for (const Taps& row : rows) {
    for (int64_t i = 0; i < width; ++i) {
      places.push_back(i < std::ssize(row) ? static_cast<int32_t>(row[i].input) : 0);
      weights.push_back(i < std::ssize(row) ? row[i].weight : 0);
    }
  }
  Shape split(x.shape());
  split[dim] = std::ssize(rows);
  split.insert(split.begin() + dim + 1, width);
  Lazy terms = reshape(at_places(x, dim, places), split);

  Shape layout(split.size(), 1);
  layout[dim] = split[dim];
  layout[dim + 1] = width;
  if (std::ranges::count(weights, weights[0]) < std::ssize(weights)) {
    const Lazy factors =
        x.dtype() == c10::kDouble
            ? table(layout, weights)
            : table(layout, std::vector<float>(weights.begin(), weights.end())).to(x.dtype());
    terms = where(factors == 0, 0, terms * factors);
  } else if (weights[0] != 1) {
    terms = terms * weights[0];
  }
  return width == 1 ? squeeze(terms, dim + 1) : reduce_sum(terms, {dim + 1});
}

Lazy apply_maps(const Lazy& x, const AxisMaps& maps, bool backward) {
  require(x.rank() >= std::ssize(maps), "a dimension for each size");
  Lazy result = to_opmath(x);
  int64_t dim = x.rank() - std::ssize(maps);
  for (const AxisMap& map : maps) {
    result = backward ? map.transposed().apply(result, dim) : map.apply(result, dim);
    ++dim;
  }
  return result.to(x.dtype());
}

}  // namespace firesteel::detail::xla
