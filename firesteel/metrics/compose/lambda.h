#pragma once

// Metrics made of other metrics. They share the state of their parts, and a part that is attached
// or used several times counts each batch once.

#include "firesteel/metrics/metric.h"

namespace firesteel {

/// A function of the values of other metrics.
class FIRESTEEL_API MetricsLambda : public Metric {
 public:
  MetricsLambda(std::function<Value(const Value::List& values)> function,
                const std::vector<Metric>& metrics);

  /// `function` takes a float64 tensor for each metric.
  template <class F, std::derived_from<Metric>... Metrics>
  MetricsLambda(F function, const Metrics&... metrics)
      : MetricsLambda(spread(std::move(function), std::index_sequence_for<Metrics...>()),
                      std::vector<Metric>{metrics...}) {}

 private:
  template <class F, size_t... Index>
  static std::function<Value(const Value::List&)> spread(
      F function, std::index_sequence<Index...> /*indices*/) {
    return [function](const Value::List& values) {
      return Value(function(detail::real_tensor(values[Index])...));
    };
  }
};

/// Several metrics as one, whose value is a Dict.
class FIRESTEEL_API MetricGroup : public Metric {
 public:
  explicit MetricGroup(const MetricSet& metrics);
  MetricGroup(std::initializer_list<MetricSet::Entry> metrics) : MetricGroup(MetricSet(metrics)) {}
};

FIRESTEEL_API Metric operator+(const Metric& a, const Metric& b);
FIRESTEEL_API Metric operator-(const Metric& a, const Metric& b);
FIRESTEEL_API Metric operator*(const Metric& a, const Metric& b);
FIRESTEEL_API Metric operator/(const Metric& a, const Metric& b);
FIRESTEEL_API Metric operator+(const Metric& a, double b);
FIRESTEEL_API Metric operator*(const Metric& a, double b);
FIRESTEEL_API Metric operator/(const Metric& a, double b);
FIRESTEEL_API Metric operator/(double a, const Metric& b);
inline Metric operator-(const Metric& a) { return a * -1; }
inline Metric operator-(const Metric& a, double b) { return a + -b; }
inline Metric operator+(double a, const Metric& b) { return b + a; }
inline Metric operator-(double a, const Metric& b) { return -b + a; }
inline Metric operator*(double a, const Metric& b) { return b * a; }

}  // namespace firesteel
