#include "firesteel/metrics/compose/lambda.h"

#include "firesteel/metrics/common.h"
#include "firesteel/metrics/node.h"

namespace firesteel {
namespace {

using Combination = std::function<Value(const Value::List&)>;

class DerivedNode final : public detail::MetricNode {
 public:
  DerivedNode(std::string name, const std::vector<Metric>& parts, Combination function)
      : MetricNode(std::move(name)), function_(std::move(function)) {
    if (!function_ || parts.empty()) {
      detail::fail(name_, "expected a function and at least one metric, got no ",
                   function_ ? "metric" : "function");
    }
    for (const Metric& part : parts) children_.push_back(detail::MetricAccess::node(part));
  }

 private:
  void on_update(const MetricInput& input, detail::Ticket ticket) override {
    for (const Pointer& child : children_) child->update(input, ticket);
  }

  Value on_compute(detail::Place place) const override {
    Value::List values;
    for (const Pointer& child : children_) values.push_back(child->compute(place));
    return function_(values);
  }

  Pointer copy() const override { return std::make_shared<DerivedNode>(*this); }

  Combination function_;
};

Metric group_of(const MetricSet& metrics) {
  std::vector<std::string> names;
  std::vector<Metric> parts;
  for (const auto& [name, metric] : metrics) {
    names.push_back(name);
    parts.push_back(metric);
  }
  return detail::derive("MetricGroup", parts, [names](const Value::List& values) {
    Dict group;
    for (size_t i = 0; i < names.size(); ++i) group[names[i]] = values[i];
    return group;
  });
}

}  // namespace

Metric detail::derive(std::string name, const std::vector<Metric>& parts, Combination function) {
  return MetricAccess::wrap(
      std::make_shared<DerivedNode>(std::move(name), parts, std::move(function)));
}

MetricsLambda::MetricsLambda(Combination function, const std::vector<Metric>& metrics)
    : Metric(detail::derive("MetricsLambda", metrics, std::move(function))) {}

MetricGroup::MetricGroup(const MetricSet& metrics) : Metric(group_of(metrics)) {}

Metric Metric::mean() const {
  return MetricsLambda([](const at::Tensor& x) { return x.mean(); }, *this);
}

Metric Metric::pow(double exponent) const {
  return MetricsLambda([exponent](const at::Tensor& x) { return x.pow(exponent); }, *this);
}

Metric Metric::operator[](int64_t index) const {
  return detail::derive("MetricsLambda", {*this}, [index](const Value::List& values) -> Value {
    if (values[0].kind() != Value::Kind::list)
      return detail::real_tensor(values[0]).select(0, index);
    const auto& list = values[0].as<Value::List>();
    if (index < -std::ssize(list) || index >= std::ssize(list)) {
      detail::expected("an index into a list of ", list.size(), ", got ", index);
    }
    return list[index < 0 ? index + std::ssize(list) : index];
  });
}

Metric operator+(const Metric& a, const Metric& b) { return MetricsLambda(std::plus(), a, b); }
Metric operator-(const Metric& a, const Metric& b) { return MetricsLambda(std::minus(), a, b); }
Metric operator*(const Metric& a, const Metric& b) {
  return MetricsLambda(std::multiplies(), a, b);
}
Metric operator/(const Metric& a, const Metric& b) { return MetricsLambda(std::divides(), a, b); }

Metric operator+(const Metric& a, double b) {
  return MetricsLambda(std::bind_front(std::plus(), b), a);
}
Metric operator*(const Metric& a, double b) {
  return MetricsLambda(std::bind_front(std::multiplies(), b), a);
}
Metric operator/(double a, const Metric& b) {
  return MetricsLambda(std::bind_front(std::divides(), a), b);
}

Metric operator/(const Metric& a, double b) {
  return MetricsLambda([b](const at::Tensor& x) { return x / b; }, a);
}

}  // namespace firesteel
