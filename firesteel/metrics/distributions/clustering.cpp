#include "firesteel/metrics/distributions/clustering.h"

#include <limits>

#include "firesteel/metrics/common.h"

namespace firesteel {
namespace {

struct Clusters {
  at::Tensor points;   // [N, features]
  at::Tensor cluster;  // [N], numbered from 0
  at::Tensor sizes;

  // The mean of the rows of each cluster.
  at::Tensor mean_of(const at::Tensor& rows) const {
    return at::zeros({sizes.numel(), rows.size(1)}, at::kDouble).index_add_(0, cluster, rows) /
           sizes.unsqueeze(1);
  }
};

void store_points(MetricState& state, const MetricInput& input) {
  detail::require_pair(input);
  if (input.y_pred.dim() < 2 || input.y.sizes() != input.y_pred.sizes().slice(0, 1)) {
    detail::expected("features of shape [N, ...] in y_pred and clusters of shape [N] in y, got ",
                     input.y_pred.sizes(), " and ", input.y.sizes());
  }
  detail::store_samples(state, {input.y_pred.flatten(1), input.y},
                        detail::mask_of(input, input.y.sizes()));
}

MetricDefinition of_clusters(const char* name, std::function<at::Tensor(const Clusters&)> score) {
  return detail::maskable(name, store_points, [score = std::move(score)](const MetricState& state) {
    const auto [points, labels] = detail::stored_samples(state);
    if (!points.isfinite().all().item<bool>())
      detail::expected("finite features in y_pred, got NaN or infinity");
    const auto [names, cluster, sizes] =
        at::_unique2(labels, /*sorted=*/true, /*return_inverse=*/true, /*return_counts=*/true);
    if (names.numel() < 2 || names.numel() == labels.numel()) {
      throw detail::UnnamedEmptyError(
          detail::concat("expected at least 2 clusters and more samples than clusters, got ",
                         names.numel(), " and ", labels.numel()));
    }
    return score({points.to(at::kDouble), cluster, sizes});
  });
}

// By differences, since the faster way through a matrix product cancels.
at::Tensor exact_distances(const at::Tensor& a, const at::Tensor& b, double p = 2) {
  return at::cdist(a, b, p, /*compute_mode=*/2);
}

at::Tensor silhouette(Distance distance, const Clusters& data) {
  constexpr int64_t kDistancesAtOnce = 1 << 22;
  const bool cosine = distance == Distance::cosine;
  const at::Tensor points =
      cosine ? detail::ratio_or_zero(data.points, data.points.norm(2, 1, /*keepdim=*/true))
             : data.points;
  const int64_t chunk = std::max<int64_t>(kDistancesAtOnce / points.size(0), 1);
  at::Tensor sum = detail::host_scalar(0);
  for (int64_t first = 0; first < points.size(0); first += chunk) {
    const at::Tensor some = points.slice(0, first, first + chunk);
    const at::Tensor distances =
        cosine ? 1 - points.mm(some.t())
               : exact_distances(points, some, distance == Distance::manhattan ? 1 : 2);
    distances.diagonal(-first).zero_();
    const at::Tensor to_cluster = data.mean_of(distances);
    const at::Tensor own = data.cluster.slice(0, first, first + chunk).unsqueeze(0);
    const at::Tensor size = data.sizes.take(own);
    const at::Tensor a = to_cluster.gather(0, own) * size / (size - 1);
    const at::Tensor b =
        to_cluster.scatter(0, own, std::numeric_limits<double>::infinity()).amin(0);
    sum += detail::zero_unless(size > 1, detail::ratio_or_zero(b - a, at::maximum(a, b))).sum();
  }
  return sum / points.size(0);
}

at::Tensor davies_bouldin(const Clusters& data) {
  const at::Tensor centers = data.mean_of(data.points);
  const at::Tensor radii = data.mean_of(
      (data.points - centers.index_select(0, data.cluster)).norm(2, 1, /*keepdim=*/true));
  return detail::ratio_or_zero(radii + radii.t(), exact_distances(centers, centers)).amax(1).mean();
}

at::Tensor calinski_harabasz(const Clusters& data) {
  const at::Tensor centers = data.mean_of(data.points).index_select(0, data.cluster);
  const at::Tensor within = (data.points - centers).square().sum();
  if (within.item<double>() == 0) return detail::host_scalar(1);
  const at::Tensor between = (centers - data.points.mean(0)).square().sum();
  return between * (data.points.size(0) - data.sizes.numel()) / (within * (data.sizes.numel() - 1));
}

}  // namespace

SilhouetteScore::SilhouetteScore(Distance distance)
    : Metric(of_clusters("SilhouetteScore", std::bind_front(silhouette, distance))) {}

DaviesBouldinScore::DaviesBouldinScore()
    : Metric(of_clusters("DaviesBouldinScore", davies_bouldin)) {}

CalinskiHarabaszScore::CalinskiHarabaszScore()
    : Metric(of_clusters("CalinskiHarabaszScore", calinski_harabasz)) {}

}  // namespace firesteel
