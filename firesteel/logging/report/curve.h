#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <vector>

namespace firesteel::detail {

/// A series of any length in at most 1000 buckets of neighbouring points. Each bucket keeps its
/// mean, its extremes and what was not finite, so that no spike and no NaN is lost.
class Curve {
 public:
  void add(int64_t step, double value);

  /// An object with "count" and "last", the buckets' "step" and "mean", their "low" and "high" if
  /// they hold several points, and "odd": a [step, name, count] for values that are not finite.
  std::string json() const;

 private:
  static constexpr double kInfinity = std::numeric_limits<double>::infinity();

  struct Bucket {
    int64_t step = 0;  // Of its last point.
    int64_t points = 0;
    int64_t finite = 0;
    double mean = 0;
    double low = kInfinity;
    double high = -kInfinity;
    int64_t odd_step = 0;  // The first point that is not finite.
    double odd_value = 0;

    void append(const Bucket& later);
  };

  std::vector<Bucket> buckets_;
  int64_t points_in_a_bucket_ = 1;
  int64_t count_ = 0;
  double last_ = 0;
};

}  // namespace firesteel::detail
