#include "firesteel/logging/report/curve.h"

#include <algorithm>
#include <cmath>

namespace firesteel::detail {
namespace {

Value json_point(const std::optional<Curve::Point>& point) {
  return point ? Value(Value::List{point->step, point->value}) : Value();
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

Dict Curve::json() const {
  const auto column = [this](double Bucket::* field) {
    Value::List items;
    items.reserve(buckets_.size());
    for (const Bucket& bucket : buckets_)
      items.push_back(bucket.finite > 0 ? Value(bucket.*field) : Value());
    return items;
  };
  Value::List steps;
  Value::List odd;
  for (const Bucket& bucket : buckets_) {
    steps.emplace_back(bucket.step);
    if (bucket.finite == bucket.points) continue;
    odd.emplace_back(Value::List{bucket.odd_step, bucket.odd_value, bucket.points - bucket.finite});
  }
  Dict json{{"count", count_}, {"last", last_}};
  json["step"] = std::move(steps);
  json["mean"] = column(&Bucket::mean);
  if (points_in_a_bucket_ > 1) {
    json["low"] = column(&Bucket::low);
    json["high"] = column(&Bucket::high);
  }
  json["odd"] = std::move(odd);
  json["lowest"] = json_point(lowest_);
  json["highest"] = json_point(highest_);
  return json;
}

}  // namespace firesteel::detail
