#pragma once

// `y_pred` holds scores and `y` relevances, both `[users, items]`. A mask leaves out users. The
// result has one value for each k of `top_k`, in the order given.

#include "firesteel/metrics/metric.h"

namespace firesteel {

struct HitRateOptions {
  std::vector<int64_t> top_k = {1};
  /// Leaves out users with no relevant item.
  bool ignore_zero_hits = true;
};

/// The share of users with an item of relevance above 0 among their k best. Of equal scores, the
/// later item ranks first.
class FIRESTEEL_API HitRate : public Metric {
 public:
  explicit HitRate(const HitRateOptions& options = {});
};

enum class Gain : uint8_t {
  exponential,  ///< 2^relevance - 1
  linear,
};

struct NDCGOptions {
  std::vector<int64_t> top_k = {10};
  /// Leaves out users with no relevant item.
  bool ignore_zero_hits = true;
  /// Lower relevances count as 0.
  double relevance_threshold = 1;
  Gain gain = Gain::exponential;
};

/// The sum of gain / log2(1 + rank) over the k best, as a share of the highest possible. Items of
/// equal score share their gains.
class FIRESTEEL_API NDCG : public Metric {
 public:
  explicit NDCG(const NDCGOptions& options = {});
};

}  // namespace firesteel
