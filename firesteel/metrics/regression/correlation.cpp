#include "firesteel/metrics/regression/correlation.h"

#include <cmath>
#include <limits>

#include "firesteel/metrics/regression/numbers.h"

namespace firesteel {
namespace {

void observe_pairs(MetricState& state, const MetricInput& input) {
  const auto [y_pred, y, keep] = detail::read_numbers(input);
  state.observe("pairs", at::stack({y_pred, y}, 1), keep);
}

void observe_errors(MetricState& state, const MetricInput& input) {
  const auto [y_pred, y, keep] = detail::read_numbers(input);
  state.observe("y", y.unsqueeze(1), keep);
  detail::add_terms(state, (y - y_pred).square(), keep);
}

at::Tensor correlation_of(const at::Tensor& scatter) {
  return (scatter[0][1] / (scatter[0][0].sqrt() * scatter[1][1].sqrt())).clamp(-1, 1);
}

at::Tensor r_squared(const MetricState& state) {
  const at::Tensor spread = detail::moments_of_several(state, "y").scatter[0][0];
  const at::Tensor errors = state.at("sum");
  return at::where((spread == 0).logical_and(~errors.isnan()), (errors == 0).to(at::kDouble),
                   1 - errors / spread);
}

// `place` numbers the distinct values in order, and `sizes` counts the samples of each.
struct Ranks {
  explicit Ranks(const at::Tensor& values) {
    std::tie(std::ignore, place, sizes) =
        at::_unique2(values, /*sorted=*/true, /*return_inverse=*/true, /*return_counts=*/true);
  }

  at::Tensor shared() const {
    return (sizes.cumsum(0, at::kDouble) - sizes.to(at::kDouble) / 2).take(place);
  }
  int64_t tied_pairs() const { return (sizes * (sizes - 1)).sum().item<int64_t>() / 2; }

  at::Tensor place;
  at::Tensor sizes;
};

// The pairs that are out of order, counted with a Fenwick tree. The places are in [0, distinct).
int64_t inversions(const at::Tensor& places, int64_t distinct) {
  std::vector<int64_t> tree(distinct + 1);
  int64_t count = 0;
  int64_t seen = 0;
  for (const int64_t place : detail::elements<int64_t>(places)) {
    count += seen++;
    for (int64_t i = place + 1; i > 0; i -= i & -i) count -= tree[i];
    for (int64_t i = place + 1; i <= distinct; i += i & -i) ++tree[i];
  }
  return count;
}

double kendall(KendallVariant variant, const Ranks& a, const Ranks& b) {
  const int64_t samples = a.place.numel();
  const int64_t pairs = samples * (samples - 1) / 2;
  const at::Tensor joint = a.place * b.sizes.numel() + b.place;
  const int64_t discordant = inversions(b.place.take(joint.argsort()), b.sizes.numel());
  const int64_t untied = pairs - a.tied_pairs() - b.tied_pairs() + Ranks(joint).tied_pairs();
  const auto lead = static_cast<double>(untied - 2 * discordant);
  if (variant == KendallVariant::b) {
    return lead / std::sqrt(static_cast<double>(pairs - a.tied_pairs()) *
                            static_cast<double>(pairs - b.tied_pairs()));
  }
  const auto levels = static_cast<double>(std::min(a.sizes.numel(), b.sizes.numel()));
  return 2 * lead / (std::pow(samples, 2) * (levels - 1) / levels);
}

double spearman(const Ranks& a, const Ranks& b) {
  return correlation_of(at::stack({a.shared(), b.shared()}).cov()).item<double>();
}

MetricDefinition of_ranks(const char* name,
                          std::function<double(const Ranks&, const Ranks&)> formula) {
  return detail::maskable(name, detail::store_numbers,
                          [formula = std::move(formula)](const MetricState& state) {
                            const auto [y_pred, y] = detail::stored_samples(state);
                            if (y.numel() < 2) detail::too_few_samples(2, y.numel());
                            if (y_pred.isnan().logical_or(y.isnan()).any().item<bool>())
                              return std::numeric_limits<double>::quiet_NaN();
                            return formula(Ranks(y_pred), Ranks(y));
                          });
}

}  // namespace

PearsonCorrelation::PearsonCorrelation()
    : Metric(detail::maskable("PearsonCorrelation", observe_pairs, [](const MetricState& state) {
        return correlation_of(detail::moments_of_several(state, "pairs").scatter);
      })) {}

R2Score::R2Score() : Metric(detail::maskable("R2Score", observe_errors, r_squared)) {}

SpearmanRankCorrelation::SpearmanRankCorrelation()
    : Metric(of_ranks("SpearmanRankCorrelation", spearman)) {}

KendallRankCorrelation::KendallRankCorrelation(KendallVariant variant)
    : Metric(of_ranks("KendallRankCorrelation", std::bind_front(kendall, variant))) {}

}  // namespace firesteel
