#include "firesteel/metrics/distributions/entropy.h"

#include <numbers>

#include "firesteel/metrics/common.h"

namespace firesteel {
namespace {

at::Tensor log_probabilities(const at::Tensor& logits) {
  if (logits.dim() < 2) detail::expected("logits of shape [N, C, ...], got ", logits.sizes());
  return detail::widen(logits).log_softmax(1);
}

void add_softmaxes(MetricState& state, const MetricInput& input) {
  detail::add_distributions(state, input,
                            log_probabilities(detail::require_prediction(input)).exp());
}

at::Tensor kullback_leibler(const at::Tensor& log_p, const at::Tensor& log_q) {
  return detail::expectation(log_p.exp(), log_p - log_q, 1);
}

at::Tensor jensen_shannon(const at::Tensor& log_p, const at::Tensor& log_q) {
  const at::Tensor log_mean = (log_p.exp() + log_q.exp()).log() - std::numbers::ln2;
  return (kullback_leibler(log_p, log_mean) + kullback_leibler(log_q, log_mean)) / 2;
}

MetricDefinition mean_divergence(const char* name,
                                 at::Tensor (*divergence)(const at::Tensor&, const at::Tensor&)) {
  const auto update = [divergence](MetricState& state, const MetricInput& input) {
    detail::require_same_shape(input);
    detail::add_masked(state, input,
                       divergence(log_probabilities(input.y), log_probabilities(input.y_pred)));
  };
  return detail::maskable(name, update, detail::mean_of_terms);
}

}  // namespace

Entropy::Entropy() : Metric(detail::maskable("Entropy", add_softmaxes, detail::mean_of_terms)) {}

MutualInformation::MutualInformation()
    : Metric(detail::maskable("MutualInformation", add_softmaxes, detail::mutual_information)) {}

KLDivergence::KLDivergence() : Metric(mean_divergence("KLDivergence", kullback_leibler)) {}

JSDivergence::JSDivergence() : Metric(mean_divergence("JSDivergence", jensen_shannon)) {}

}  // namespace firesteel
