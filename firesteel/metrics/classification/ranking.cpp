#include "firesteel/metrics/classification/ranking.h"

#include <algorithm>
#include <limits>

#include "firesteel/metrics/common.h"

namespace firesteel {
namespace {

using detail::zero_unless;

struct UserScores {
  at::Tensor values;  // [users, ks]
  at::Tensor has_relevant;
};

MetricDefinition mean_over_users(
    const char* name, const std::vector<int64_t>& top_k, bool ignore_zero_hits,
    std::function<UserScores(const at::Tensor&, const at::Tensor&)> rate) {
  if (top_k.empty() || std::ranges::min(top_k) < 1) {
    detail::fail(name, "expected one or more k of at least 1, got ", at::IntArrayRef(top_k));
  }
  auto update = [ignore_zero_hits, rate = std::move(rate)](MetricState& state,
                                                           const MetricInput& input) {
    detail::require_same_shape(input);
    if (input.y.dim() != 2 || input.y.size(1) < 1)
      detail::expected("y_pred and y of shape [users, items], got ", input.y.sizes());
    const at::Tensor scores = detail::widen(input.y_pred);
    const at::Tensor relevance = input.y.to(scores.scalar_type());
    at::Tensor keep = detail::mask_of(input, {scores.size(0)});
    state.reject(detail::both(keep, scores.isnan().logical_or(relevance.isnan()).any(1)),
                 "users whose y_pred and y are not NaN");
    const UserScores users = rate(scores, relevance);
    keep = detail::both(keep,
                        ignore_zero_hits ? users.has_relevant : at::ones_like(users.has_relevant));
    state.add("sum", zero_unless(keep.unsqueeze(1), users.values.to(at::kDouble)).sum(0));
    state.add("count", keep.sum());
  };
  return detail::maskable(name, std::move(update), detail::mean_of_terms);
}

UserScores hits_within(const std::vector<int64_t>& top_k, const at::Tensor& scores,
                       const at::Tensor& relevance) {
  const at::Tensor relevant = relevance > 0;
  const at::Tensor best = scores.masked_fill(~relevant, -std::numeric_limits<double>::infinity())
                              .amax(1, /*keepdim=*/true);
  const at::Tensor item =
      at::arange(scores.size(1), scores.options().dtype(at::kLong)).expand_as(scores);
  const at::Tensor first =
      zero_unless(relevant.logical_and(scores == best), item).amax(1, /*keepdim=*/true);
  const at::Tensor ahead = at::where(item > first, scores >= best, scores > best).sum(1);
  const at::Tensor any = relevant.any(1);
  std::vector<at::Tensor> hits;
  hits.reserve(top_k.size());
  for (const int64_t k : top_k) hits.push_back((ahead < k).logical_and(any));
  return {at::stack(hits, 1), any};
}

// The gain at each of the first `depth` ranks, as the mean over the items that tie for it. Only the
// tie at the last rank can reach beyond them.
at::Tensor ranked_gains(const at::Tensor& scores, const at::Tensor& gains, int64_t depth) {
  const auto [top, items] = scores.topk(depth, 1);
  const auto mean_over = [](const at::Tensor& tied, const at::Tensor& values) {
    return zero_unless(tied, values).sum(-1) / tied.sum(-1);
  };
  const at::Tensor last = top.slice(1, depth - 1);
  return at::where(
      top == last, mean_over(scores == last, gains).unsqueeze(1),
      mean_over(top.unsqueeze(2) == top.unsqueeze(1), gains.gather(1, items).unsqueeze(1)));
}

UserScores gains_within(const NDCGOptions& options, const at::Tensor& scores,
                        const at::Tensor& relevance) {
  const at::Tensor relevant = relevance >= options.relevance_threshold;
  const at::Tensor gains =
      zero_unless(relevant, options.gain == Gain::linear ? relevance : relevance.exp2() - 1);
  const int64_t depth = std::min(std::ranges::max(options.top_k), scores.size(1));
  const at::Tensor discount = at::arange(2, depth + 2, scores.options()).log2();
  const at::Tensor got = ranked_gains(scores, gains, depth) / discount;
  const at::Tensor ideal = std::get<0>(gains.topk(depth, 1)) / discount;
  std::vector<at::Tensor> shares;
  shares.reserve(options.top_k.size());
  for (const int64_t k : options.top_k) {
    shares.push_back(detail::ratio_or_zero(got.slice(1, 0, k).sum(1), ideal.slice(1, 0, k).sum(1)));
  }
  return {at::stack(shares, 1), relevant.any(1)};
}

}  // namespace

HitRate::HitRate(const HitRateOptions& options)
    : Metric(mean_over_users("HitRate", options.top_k, options.ignore_zero_hits,
                             std::bind_front(hits_within, options.top_k))) {}

NDCG::NDCG(const NDCGOptions& options)
    : Metric(mean_over_users("NDCG", options.top_k, options.ignore_zero_hits,
                             std::bind_front(gains_within, options))) {}

}  // namespace firesteel
