#include "firesteel/logging/report/curve.h"

#include <algorithm>
#include <cmath>

#include "firesteel/core/error.h"
#include "firesteel/logging/text.h"

namespace firesteel::detail {
namespace {

constexpr size_t kMostBuckets = 1000;

}  // namespace

void Curve::Bucket::append(const Bucket& later) {
  if (points == finite) {
    odd_step = later.odd_step;
    odd_value = later.odd_value;
  }
  step = later.step;
  points += later.points;
  finite += later.finite;
  if (later.finite > 0) mean = std::lerp(mean, later.mean, double(later.finite) / double(finite));
  low = std::min(low, later.low);
  high = std::max(high, later.high);
}

void Curve::add(int64_t step, double value) {
  ++count_;
  last_ = value;
  if (buckets_.size() == kMostBuckets && buckets_.back().points == points_in_a_bucket_) {
    for (size_t i = 0; i < kMostBuckets / 2; ++i) {
      buckets_[i] = buckets_[2 * i];
      buckets_[i].append(buckets_[2 * i + 1]);
    }
    buckets_.resize(kMostBuckets / 2);
    points_in_a_bucket_ *= 2;
  }
  if (buckets_.empty() || buckets_.back().points == points_in_a_bucket_) buckets_.emplace_back();
  buckets_.back().append(
      std::isfinite(value)
          ? Bucket{.step = step,
                   .points = 1,
                   .finite = 1,
                   .mean = value,
                   .low = value,
                   .high = value}
          : Bucket{.step = step, .points = 1, .odd_step = step, .odd_value = value});
}

std::string Curve::json() const {
  const auto column = [this](double Bucket::* field) {
    std::string items;
    for (const Bucket& bucket : buckets_) {
      add_item(items, bucket.finite > 0 ? exact_number(bucket.*field) : "null");
    }
    return '[' + items + ']';
  };
  std::string steps;
  std::string odd;
  for (const Bucket& bucket : buckets_) {
    add_item(steps, std::to_string(bucket.step));
    if (bucket.finite == bucket.points) continue;
    add_item(odd, '[' + std::to_string(bucket.odd_step) + ',' + json_number(bucket.odd_value) +
                      ',' + std::to_string(bucket.points - bucket.finite) + ']');
  }
  std::string json = "{\"count\":" + std::to_string(count_) + ",\"last\":" + json_number(last_) +
                     ",\"step\":[" + steps + "],\"mean\":" + column(&Bucket::mean);
  if (points_in_a_bucket_ > 1) {
    json += ",\"low\":" + column(&Bucket::low) + ",\"high\":" + column(&Bucket::high);
  }
  return json + ",\"odd\":[" + odd + "]}";
}

}  // namespace firesteel::detail
