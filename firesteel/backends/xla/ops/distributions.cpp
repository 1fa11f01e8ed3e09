#include "firesteel/backends/xla/ops/support/families.h"
#include "firesteel/backends/xla/ops/support/noise.h"
#include "firesteel/backends/xla/ops/support/positions.h"

namespace firesteel::detail::xla {
namespace {

// Rejection samplers draw all their rounds at once, along a new last dimension, and keep the first
// candidate that passes. Each round passes with a chance above 0.7, so that all fail less than once
// in 200 million draws; the last candidate is then kept.
constexpr int64_t kRounds = 16;

// Below this mean, counts are found by summing the first terms of the distribution.
constexpr double kSmallMean = 10;
constexpr int64_t kTerms = 48;

Shape with_rounds(const Lazy& parameter) {
  Shape shape(parameter.shape());
  shape.back() = kRounds;
  return shape;
}

Lazy first_accepted(const Lazy& candidates, const Lazy& accepted) {
  const Lazy round = iota(candidates.shape(), -1);
  const Lazy chosen = reduce_min(where(accepted, round, kRounds - 1), {-1}, true);
  return reduce_sum(where(round == chosen, candidates, 0), {-1}, true);
}

Lazy count_by_inversion(const Lazy& log_masses, const Lazy& like, Generator generator) {
  const Lazy mark = uniform_noise(like.shape(), like.dtype(), generator);
  const Lazy sums = cumulative_sum(exp(log_masses), -1);
  return reduce_sum((sums <= mark * narrow(sums, -1, kTerms - 1, 1)).to(like.dtype()), {-1}, true);
}

// The logarithm of a gamma variate, by Marsaglia and Tsang's method.
Lazy log_gamma_variate(const Lazy& concentration, Generator generator) {
  const Lazy alpha = unsqueeze(widen(concentration), -1);
  const Lazy d = where(alpha < 1, alpha + 1, alpha) - 1.0 / 3;
  const Lazy z = normal_noise(with_rounds(alpha), alpha.dtype(), generator);
  const Lazy root = 1 + z * rsqrt(9 * d);
  const Lazy v = root * root * root;
  const Lazy u = open_uniform_noise(z.shape(), z.dtype(), generator);
  const Lazy drawn =
      d * first_accepted(abs(v), (v > 0) & (log(u) < 0.5 * z * z + d * (1 - v + log(v))));
  const Lazy boost = log(open_uniform_noise(alpha.shape(), alpha.dtype(), generator)) / alpha;
  return squeeze(log(drawn) + where(alpha < 1, boost, 0), -1);
}

Lazy least_normal(ScalarType dtype) {
  return constant(dtype == c10::kDouble ? std::numeric_limits<double>::min()
                                        : std::numeric_limits<float>::min(),
                  opmath(dtype));
}

// Hoermann's transformed rejection, in double, since the test subtracts large logarithms.
Lazy transformed_rejection(const Lazy& a, const Lazy& b, const Lazy& center, const Lazy& log_hat,
                           const Lazy& most, c10::function_ref<Lazy(const Lazy&)> log_mass,
                           Generator generator) {
  const Lazy u = open_uniform_noise(with_rounds(a), c10::kDouble, generator) - 0.5;
  const Lazy v = open_uniform_noise(u.shape(), c10::kDouble, generator);
  const Lazy edge = 0.5 - abs(u);
  const Lazy k = floor((2 * a / edge + b) * u + center);
  const Lazy inside = clamp(k, 0, most);
  return first_accepted(
      inside, (k == inside) & (log(v / (a / (edge * edge) + b)) + log_hat <= log_mass(inside)));
}

Lazy poisson(Arg rates, Generator generator) {
  check_later(~(widen(rates) >= 0), "rates that are not negative");
  const Lazy rate = unsqueeze(rates.to(c10::kDouble), -1);
  const auto log_mass = [&](const Lazy& k) {
    return where(k == 0, 0, k * log(rate)) - rate - lgamma(k + 1);
  };
  const Lazy b = 0.931 + 2.53 * sqrt(rate);
  const Lazy large =
      transformed_rejection(0.02483 * b - 0.059, b, rate + 0.43, log(1.1239 + 1.1328 / (b - 3.4)),
                            highest(c10::kDouble), log_mass, generator);
  const Lazy small = count_by_inversion(log_mass(iota({kTerms}, 0, c10::kDouble)), rate, generator);
  return squeeze(where(rate < kSmallMean, small, large), -1).to(rates.dtype());
}

Lazy binomial(Arg counts, Arg chances, Generator generator) {
  require(counts.is_floating() && counts.dtype() == chances.dtype(),
          "floating tensors of one dtype");
  const Shape shape = broadcast_shapes(counts.shape(), chances.shape());
  const Lazy n = unsqueeze(broadcast_to(counts, shape).to(c10::kDouble), -1);
  const Lazy given = unsqueeze(clamp(chances.to(c10::kDouble), 0, 1), -1);
  const Lazy p = minimum(given, 1 - given);
  const auto log_mass = [&](const Lazy& k) {
    const Lazy ways = lgamma(n + 1) - lgamma(k + 1) - lgamma(abs(n - k) + 1);
    return where(k > n, -kInfinity, ways + where(k == 0, 0, k * log(p)) + (n - k) * log1p(-p));
  };
  const Lazy deviation = sqrt(n * p * (1 - p));
  const Lazy b = 1.15 + 2.53 * deviation;
  const Lazy log_hat = log((2.83 + 5.1 / b) * deviation) + log_mass(floor((n + 1) * p));
  const Lazy large = transformed_rejection(0.0248 * b + 0.01 * p - 0.0873, b, n * p + 0.5, log_hat,
                                           n, log_mass, generator);
  const Lazy small = count_by_inversion(log_mass(iota({kTerms}, 0, c10::kDouble)), n, generator);
  const Lazy rarer = where(n * p < kSmallMean, small, large);
  return squeeze(where(given > 0.5, n - rarer, rarer), -1).to(counts.dtype());
}

}  // namespace

void lower_distributions(Lowerings& ops) {
  ops.add("poisson", poisson);
  ops.add("binomial", binomial);
  ops.add("_standard_gamma", [](Arg alpha, Generator generator) {
    return maximum(exp(log_gamma_variate(alpha, generator)), least_normal(alpha.dtype()))
        .to(alpha.dtype());
  });
  ops.add("_sample_dirichlet", [](Arg alpha, Generator generator) {
    require(alpha.rank() > 0, "a dimension");
    const Lazy logs = log_gamma_variate(alpha, generator);
    const Lazy terms = exp(logs - reduce_max(logs, {-1}, true));
    const double below_one = alpha.dtype() == c10::kDouble ? 1 - 0x1p-53 : 1 - 0x1p-24;
    return clamp(terms / reduce_sum(terms, {-1}, true), least_normal(alpha.dtype()), below_one)
        .to(alpha.dtype());
  });
}

}  // namespace firesteel::detail::xla
