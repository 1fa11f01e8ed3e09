#include "firesteel/logging/report/curve.h"

#include <algorithm>
#include <cmath>

#include "firesteel/logging/records/wording.h"

namespace firesteel::detail {
namespace {

std::string json_point(const std::optional<Curve::Point>& point) {
  if (!point) return "null";
  return '[' + std::to_string(point->step) + ',' + exact_number(point->value) + ']';
}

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

void Curve::halve() {
  for (size_t i = 0; i < buckets_.size(); i += 2) {
    buckets_[i / 2] = buckets_[i];
    if (i + 1 < buckets_.size()) buckets_[i / 2].append(buckets_[i + 1]);
  }
  buckets_.resize((buckets_.size() + 1) / 2);
  points_in_a_bucket_ *= 2;
}

void Curve::thin(size_t most_buckets) {
  while (buckets_.size() > most_buckets) halve();
  buckets_.shrink_to_fit();
}

void Curve::add(Point point, size_t most_buckets) {
  const auto [step, value] = point;
  ++count_;
  last_ = value;
  if (std::isfinite(value)) {
    if (!lowest_ || value < lowest_->value) lowest_ = point;
    if (!highest_ || value > highest_->value) highest_ = point;
  }
  if (buckets_.size() >= most_buckets && buckets_.back().points == points_in_a_bucket_) halve();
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
  return json + ",\"odd\":[" + odd + "],\"lowest\":" + json_point(lowest_) +
         ",\"highest\":" + json_point(highest_) + '}';
}

}  // namespace firesteel::detail
