#include "firesteel/data/sampler.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "firesteel/core/error.h"

namespace firesteel {
namespace {

void require_drawable(std::string_view where, const SamplerOptions& options, int64_t available) {
  const int64_t count = options.count.value_or(available);
  if (count < 0) detail::fail(where, "expected a count of at least 0, got ", count);
  if (count > available && (!options.replacement || available == 0)) {
    detail::fail(where, "cannot draw ", count, " samples from ", available,
                 available > 0 ? " without replacement; pass .replacement = true" : "");
  }
}

// A permutation that needs no table: a Feistel network permutes the numbers below a power of 4, and
// is applied again until its result is below `size`.
std::function<int64_t(int64_t)> lazy_permutation(int64_t size, uint64_t key) {
  constexpr int64_t kRounds = 6;
  const int half = (std::bit_width(static_cast<uint64_t>(std::max<int64_t>(size, 2) - 1)) + 1) / 2;
  return [=, mask = (uint64_t{1} << half) - 1](int64_t place) {
    auto number = static_cast<uint64_t>(place);
    do {
      uint64_t left = number >> half;
      uint64_t right = number & mask;
      for (int64_t round = 0; round < kRounds; ++round) {
        left = std::exchange(
            right, left ^ (Random(key, {round, static_cast<int64_t>(right)}).bits() & mask));
      }
      number = left << half | right;
    } while (number >= static_cast<uint64_t>(size));
    return static_cast<int64_t>(number);
  };
}

std::vector<double> checked_weights(const at::Tensor& weights) {
  if (!weights.defined() || weights.dim() != 1) {
    detail::fail("weighted_sampler", "expected one weight for each sample, got ",
                 weights.defined() ? detail::concat("shape ", weights.sizes()) : "no tensor");
  }
  const at::Tensor host = weights.detach().cpu().to(at::kDouble).contiguous();
  std::vector<double> values(host.data_ptr<double>(), host.data_ptr<double>() + host.numel());
  for (size_t i = 0; i < values.size(); ++i) {
    if (!std::isfinite(values[i]) || values[i] < 0) {
      detail::fail("weighted_sampler", "expected finite weights of at least 0, got ", values[i],
                   " at index ", i);
    }
  }
  const double largest = values.empty() ? 0 : std::ranges::max(values);
  if (largest == 0) detail::fail("weighted_sampler", "expected a weight above 0, got none");
  for (double& value : values) value /= largest;
  return values;
}

std::vector<int64_t> draw_with_replacement(const std::vector<double>& weights, int64_t count,
                                           Random& random) {
  std::vector<double> sums(weights.size());
  std::partial_sum(weights.begin(), weights.end(), sums.begin());
  std::vector<int64_t> order(count);
  for (int64_t& index : order) {
    index = std::ranges::lower_bound(sums, (1 - random.uniform()) * sums.back()) - sums.begin();
  }
  return order;
}

// The order in which exponential clocks ring, with the weights as their rates.
std::vector<int64_t> draw_without_replacement(const std::vector<double>& weights, int64_t count,
                                              Random& random) {
  std::vector<std::pair<double, int64_t>> clocks;
  for (int64_t i = 0; i < std::ssize(weights); ++i) {
    if (weights[i] > 0) clocks.emplace_back(-std::log(1 - random.uniform()) / weights[i], i);
  }
  std::ranges::partial_sort(clocks, clocks.begin() + count);
  std::vector<int64_t> order(count);
  for (int64_t i = 0; i < count; ++i) order[i] = clocks[i].second;
  return order;
}

}  // namespace

Sampler sequential_sampler() {
  const auto draw = [](int64_t size, Random& /*random*/) {
    std::vector<int64_t> order(size);
    std::iota(order.begin(), order.end(), 0);
    return order;
  };
  const auto lazily = [](int64_t /*size*/, Random& /*random*/) {
    return [](int64_t place) { return place; };
  };
  return {.name = "sequential", .draw = draw, .draw_lazily = lazily};
}

Sampler random_sampler(const SamplerOptions& options) {
  const auto draw = [options](int64_t size, Random& random) {
    require_drawable("random_sampler", options, size);
    std::vector<int64_t> order;
    if (!options.replacement) order = random.permutation(size);
    order.resize(options.count.value_or(size));
    if (options.replacement) std::ranges::generate(order, [&] { return random.below(size); });
    return order;
  };
  const auto lazily = [options](int64_t size, Random& random) -> std::function<int64_t(int64_t)> {
    require_drawable("random_sampler", options, size);
    const uint64_t key = random.bits();
    if (!options.replacement) return lazy_permutation(size, key);
    return [key, size](int64_t place) { return Random(key, {place}).below(size); };
  };
  return {.name = options.replacement ? "random with replacement" : "random",
          .draw = draw,
          .count = options.count,
          .draw_lazily = lazily};
}

Sampler weighted_sampler(const at::Tensor& weights, const SamplerOptions& options) {
  std::vector<double> values = checked_weights(weights);
  const int64_t count = options.count.value_or(std::ssize(values));
  const bool replacement = options.replacement;
  require_drawable("weighted_sampler", {count, replacement},
                   std::ssize(values) - std::ranges::count(values, 0.0));
  auto draw = [values = std::move(values), count, replacement](int64_t size, Random& random) {
    if (size != std::ssize(values)) {
      detail::fail("weighted_sampler", "expected a weight for each of the ", size, " samples, got ",
                   values.size());
    }
    return replacement ? draw_with_replacement(values, count, random)
                       : draw_without_replacement(values, count, random);
  };
  return {replacement ? "weighted with replacement" : "weighted", std::move(draw), count};
}

}  // namespace firesteel
