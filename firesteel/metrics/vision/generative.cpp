#include "firesteel/metrics/vision/generative.h"

#include <limits>

#include "firesteel/metrics/common.h"

namespace firesteel {
namespace {

at::Tensor features_of(const FeatureExtractor& extract, const at::Tensor& images) {
  const at::Tensor features = extract ? extract(images) : images;
  if (features.dim() != 2)
    detail::expected("features of shape [N, features], got ", features.sizes());
  return detail::widen(features);
}

void observe_features(const FeatureExtractor& extract, MetricState& state,
                      const MetricInput& input) {
  detail::require_pair(input);
  const at::Tensor made = features_of(extract, input.y_pred);
  const at::Tensor real = features_of(extract, input.y);
  if (made.size(1) != real.size(1))
    detail::expected("as many features of y_pred as of y, got ", made.size(1), " and ",
                     real.size(1));
  const at::Tensor keep_made = detail::mask_of(input, {made.size(0)});
  const at::Tensor keep_real = detail::mask_of(input, {real.size(0)});
  state.observe("y_pred", made, keep_made);
  state.observe("y", real, keep_real);
}

at::Tensor matrix_root(const at::Tensor& covariance) {
  const auto [values, vectors] = at::linalg_eigh(covariance);
  return (vectors * values.clamp_min(0).sqrt()).mm(vectors.t());
}

// The trace of the root of A B is the sum of the singular values of root(A) root(B), which stays
// real when there are fewer samples than features.
at::Tensor frechet_distance(const MetricState& state) {
  const Moments made = detail::moments_of_several(state, "y_pred");
  const Moments real = detail::moments_of_several(state, "y");
  const at::Tensor a = (made.scatter / (made.count - 1)).cpu();
  const at::Tensor b = (real.scatter / (real.count - 1)).cpu();
  if (!(a + b).isfinite().all().item<bool>())
    return detail::host_scalar(std::numeric_limits<double>::quiet_NaN());
  const at::Tensor shared = at::linalg_svdvals(matrix_root(a).mm(matrix_root(b))).sum();
  return ((made.mean - real.mean).square().sum().cpu() + a.trace() + b.trace() - shared * 2)
      .clamp_min(0);
}

void add_class_probabilities(const FeatureExtractor& extract, MetricState& state,
                             const MetricInput& input) {
  constexpr double kRoundingOfHalfPrecision = 0.02;
  const at::Tensor probabilities = features_of(extract, detail::require_prediction(input));
  detail::add_distributions(state, input, probabilities);
  const at::Tensor valid =
      (probabilities >= 0)
          .all(1)
          .logical_and((probabilities.sum(1) - 1).abs() < kRoundingOfHalfPrecision);
  state.reject(detail::both(detail::mask_of(input, valid.sizes()), ~valid),
               "features that are probabilities (end the model with a softmax)");
}

}  // namespace

FID::FID(FeatureExtractor feature_extractor)
    : Metric(detail::maskable("FID",
                              std::bind_front(observe_features, std::move(feature_extractor)),
                              frechet_distance)) {}

InceptionScore::InceptionScore(FeatureExtractor feature_extractor)
    : Metric(detail::maskable(
          "InceptionScore", std::bind_front(add_class_probabilities, std::move(feature_extractor)),
          [](const MetricState& state) { return detail::mutual_information(state).exp(); })) {}

}  // namespace firesteel
