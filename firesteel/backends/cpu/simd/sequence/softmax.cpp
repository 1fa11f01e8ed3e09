#include "firesteel/backends/cpu/simd/loops/functions.h"
#include "firesteel/backends/cpu/simd/sequence/sequence.h"

namespace FIRESTEEL_SIMD {
namespace {

/// One softmax, over a contiguous row.
struct AlongRow {
  int64_t size;

  template <class F>
  FIRESTEEL_INLINE void each(const F& visit) const {
    for_each_vector(size, visit);
  }
  template <class F>
  FIRESTEEL_INLINE Vec sum(const F& term) const {
    return broadcast(sum_over(size, term));
  }
  FIRESTEEL_INLINE Vec largest(const float* in) const { return broadcast(largest_of(in, size)); }
};

/// A softmax in each lane, over vectors that are `stride` apart.
template <class Place>
struct DownLanes {
  Place first;
  int64_t size;
  int64_t stride;

  template <class F>
  FIRESTEEL_INLINE void each(const F& visit) const {
    Place at = first;
    for (int64_t i = 0; i < size; ++i, at.index += stride) visit(at);
  }
  template <class F>
  FIRESTEEL_INLINE Vec sum(const F& term) const {
    Vec total = zeros();
    each([&](Place at) FIRESTEEL_INLINE { total += term(at); });
    return total;
  }
  FIRESTEEL_INLINE Vec largest(const float* in) const {
    Vec found = broadcast(-kInfinity);
    each([&](Place at) FIRESTEEL_INLINE { found = hn::Max(at.load(in), found); });
    return found;
  }
};

template <class Axis>
FIRESTEEL_INLINE inline void normalize(const Softmax& task, Axis axis, const float* in,
                                       float* out) {
  Vec largest = axis.largest(in);
  if (task.logarithm) {
    const Vec log_sum =
        log(axis.sum([&](auto at) FIRESTEEL_INLINE { return exp(at.load(in) - largest); }));
    return axis.each([&](auto at) { at.store(out, at.load(in) - largest - log_sum); });
  }
  if (task.is_safe) largest = zero_if(largest == broadcast(-kInfinity), largest);
  const Vec sum = axis.sum([&](auto at) FIRESTEEL_INLINE {
    const Vec weight = exp(at.load(in) - largest);
    at.store(out, weight);
    return weight;
  });
  const Vec share = zero_if(sum == zeros(), 1 / sum);
  axis.each([&](auto at) { at.store(out, at.load(out) * share); });
}

template <class Axis>
FIRESTEEL_INLINE inline void normalize_back(const Softmax& task, Axis axis, const float* result,
                                            const float* gradient, float* out) {
  if (task.logarithm) {
    const Vec sum = axis.sum([&](auto at) { return at.load(gradient); });
    return axis.each([&](auto at) FIRESTEEL_INLINE {
      at.store(out, at.load(gradient) - exp(at.load(result)) * sum);
    });
  }
  const Vec sum = axis.sum([&](auto at) { return at.load(gradient) * at.load(result); });
  axis.each([&](auto at) { at.store(out, (at.load(gradient) - sum) * at.load(result)); });
}

template <class Axis>
FIRESTEEL_INLINE inline void softmax_from(const Softmax& task, Axis axis, int64_t first) {
  if (task.gradient == nullptr) return normalize(task, axis, task.in + first, task.out + first);
  normalize_back(task, axis, task.in + first, task.gradient + first, task.out + first);
}

// Rows up to this length are transposed, since sums across lanes would take most of their time.
constexpr int64_t kShortRow = 16;

void softmax_of_short_rows(const Softmax& task, Range rows) {
  const int64_t size = task.columns;
  const int64_t count = rows.end - rows.begin;
  const auto to_lanes = [&](const float* from, float* to) {
    if (count < kLanes) fill(to, size * kLanes, 0);
    copy_matrix({from + rows.begin * size, 1, size}, size, count, to, kLanes);
  };
  const DownLanes<Whole> axis{{0}, size, kLanes};
  alignas(64) float lanes[kShortRow * kLanes];
  to_lanes(task.in, lanes);
  if (task.gradient == nullptr) {
    normalize(task, axis, lanes, lanes);
  } else {
    alignas(64) float gradients[kShortRow * kLanes];
    to_lanes(task.gradient, gradients);
    normalize_back(task, axis, lanes, gradients, lanes);
  }
  copy_matrix({lanes, 1, kLanes}, count, size, task.out + rows.begin * size, size);
}

}  // namespace

void softmax(const Softmax& task) {
  const int64_t size = task.columns;
  if (task.depth > 1) {
    const int64_t vectors = ceil_div(task.depth, kLanes);
    const int shares = shares_for_pass(task.rows * size * vectors * kLanes, 16);
    return for_each_index(task.rows * vectors, shares, [&](int64_t i) {
      const int64_t lane = i % vectors * kLanes;
      for_each_vector(lane, min(task.depth, lane + kLanes), [&](auto at) {
        softmax_from(task, DownLanes<decltype(at)>{at, size, task.depth},
                     i / vectors * size * task.depth);
      });
    });
  }
  if (size <= kShortRow) {
    const int shares = shares_for_pass(task.rows * (size + kLanes), 16);
    return for_each_index(ceil_div(task.rows, kLanes), shares, [&](int64_t i) {
      softmax_of_short_rows(task, {i * kLanes, min(task.rows, (i + 1) * kLanes)});
    });
  }
  for_each_index(task.rows, shares_for_pass(task.rows * whole_vectors(size), 16),
                 [&](int64_t row) { softmax_from(task, AlongRow{size}, row * size); });
}

}  // namespace FIRESTEEL_SIMD
