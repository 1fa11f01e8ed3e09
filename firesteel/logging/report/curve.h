#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <vector>

#include "firesteel/core/value.h"

namespace firesteel::detail {

/// A series of any length in at most 1000 buckets of neighbouring points. Each bucket keeps its
/// mean, its extremes and what was not finite, so that no spike and no NaN is lost.
class Curve {
 public:
  static constexpr size_t kMostBuckets = 1000;

  struct Point {
    int64_t step = 0;
    double value = 0;
  };

  void add(Point point, size_t most_buckets);
  /// Joins neighbouring buckets until there are at most this many.
  void thin(size_t most_buckets);

  size_t size() const { return buckets_.size(); }
  double last() const { return last_; }
  /// Among all finite points, the first that has the least value, or the greatest.
  std::optional<Point> lowest() const { return lowest_; }
  std::optional<Point> highest() const { return highest_; }

  /// An object with "count" and "last", the buckets' "step" and "mean", their "low" and "high" if
  /// they hold several points, and "odd": a [step, name, count] for values that are not finite.
  /// "lowest" and "highest" are a [step, value], or null.
  Dict json() const;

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

  void halve();

  std::vector<Bucket> buckets_;
  int64_t points_in_a_bucket_ = 1;
  int64_t count_ = 0;
  double last_ = 0;
  std::optional<Point> lowest_;
  std::optional<Point> highest_;
};

}  // namespace firesteel::detail
