#include "firesteel/metrics/compose/lambda.h"

#include <algorithm>

#include "firesteel/metrics/common.h"
#include "firesteel/metrics/node.h"

namespace firesteel {
namespace {

using Combination = std::function<Value(const Value::List&)>;
using Goals = std::vector<std::optional<Goal>>;

class DerivedNode final : public detail::MetricNode {
 public:
  DerivedNode(std::string name, const std::vector<Metric>& parts, Combination function,
              detail::GoalRule goal)
      : MetricNode(std::move(name)), function_(std::move(function)), goal_(std::move(goal)) {
    if (!function_ || parts.empty()) {
      detail::fail(name_, "expected a function and at least one metric, got no ",
                   function_ ? "metric" : "function");
    }
    for (const Metric& part : parts) children_.push_back(detail::MetricAccess::node(part));
  }

  std::optional<Goal> goal(const std::string& key, bool of_loss) const override {
    if (!goal_) return detail::goal_of_builtin(name_);
    Goals goals;
    for (const Pointer& child : children_) goals.push_back(child->goal("", of_loss));
    return goal_(key, goals);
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
  detail::GoalRule goal_;
};

Metric group_of(const MetricSet& metrics) {
  std::vector<std::string> names;
  std::vector<Metric> parts;
  for (const auto& [name, metric] : metrics) {
    names.push_back(name);
    parts.push_back(metric);
  }
  const auto combine = [names](const Value::List& values) {
    Dict group;
    for (size_t i = 0; i < names.size(); ++i) group[names[i]] = values[i];
    return group;
  };
  return detail::derive("MetricGroup", parts, combine,
                        [names](const std::string& key, const Goals& goals) {
                          const size_t index = std::ranges::find(names, key) - names.begin();
                          return index < goals.size() ? goals[index] : std::nullopt;
                        });
}

// For a value that rises with each part whose sign is 1, and falls with each whose sign is -1.
detail::GoalRule by_signs(std::vector<double> signs) {
  return [signs = std::move(signs)](const std::string& /*key*/,
                                    const Goals& goals) -> std::optional<Goal> {
    Goals turned;
    for (size_t i = 0; i < goals.size(); ++i) {
      if (!goals[i] || !(std::abs(signs[i]) > 0)) return std::nullopt;
      turned.emplace_back((goals[i] == Goal::maximize) == (signs[i] > 0) ? Goal::maximize
                                                                         : Goal::minimize);
    }
    return std::ranges::count(turned, turned[0]) == std::ssize(turned) ? turned[0] : std::nullopt;
  };
}

template <class F>
Metric monotonic(const Metric& part, double sign, F function) {
  return detail::derive(
      "MetricsLambda", {part},
      [function](const Value::List& values) -> Value {
        return function(detail::real_tensor(values[0]));
      },
      by_signs({sign}));
}

Metric weighted_sum(const Metric& a, const Metric& b, double sign) {
  const auto sum = [sign](const Value::List& values) -> Value {
    return at::add(detail::real_tensor(values[0]), detail::real_tensor(values[1]), sign);
  };
  return detail::derive("MetricsLambda", {a, b}, sum, by_signs({1, sign}));
}

}  // namespace

Metric detail::derive(std::string name, const std::vector<Metric>& parts, Combination function,
                      GoalRule goal) {
  return MetricAccess::wrap(
      std::make_shared<DerivedNode>(std::move(name), parts, std::move(function), std::move(goal)));
}

MetricsLambda::MetricsLambda(Combination function, const std::vector<Metric>& metrics)
    : Metric(detail::derive("MetricsLambda", metrics, std::move(function))) {}

MetricGroup::MetricGroup(const MetricSet& metrics) : Metric(group_of(metrics)) {}

Metric Metric::with_goal(Goal goal) const {
  return detail::derive(
      name(), {*this}, [](const Value::List& values) { return values[0]; },
      [goal](const std::string& /*key*/, const Goals& /*goals*/) { return goal; });
}

Metric Metric::mean() const {
  return monotonic(*this, 1, [](const at::Tensor& x) { return x.mean(); });
}

Metric Metric::pow(double exponent) const {
  return MetricsLambda([exponent](const at::Tensor& x) { return x.pow(exponent); }, *this);
}

Metric Metric::operator[](int64_t index) const {
  return detail::derive(
      "MetricsLambda", {*this},
      [index](const Value::List& values) -> Value {
        if (values[0].kind() != Value::Kind::list)
          return detail::real_tensor(values[0]).select(0, index);
        const auto& list = values[0].as<Value::List>();
        if (index < -std::ssize(list) || index >= std::ssize(list)) {
          detail::expected("an index into a list of ", list.size(), ", got ", index);
        }
        return list[index < 0 ? index + std::ssize(list) : index];
      },
      by_signs({1}));
}

Metric operator+(const Metric& a, const Metric& b) { return weighted_sum(a, b, 1); }
Metric operator-(const Metric& a, const Metric& b) { return weighted_sum(a, b, -1); }
Metric operator*(const Metric& a, const Metric& b) {
  return MetricsLambda(std::multiplies(), a, b);
}
Metric operator/(const Metric& a, const Metric& b) { return MetricsLambda(std::divides(), a, b); }

Metric operator+(const Metric& a, double b) {
  return monotonic(a, 1, [b](const at::Tensor& x) { return x + b; });
}
Metric operator*(const Metric& a, double b) {
  return monotonic(a, b, [b](const at::Tensor& x) { return x * b; });
}
Metric operator/(double a, const Metric& b) {
  return MetricsLambda(std::bind_front(std::divides(), a), b);
}

Metric operator/(const Metric& a, double b) {
  return monotonic(a, b, [b](const at::Tensor& x) { return x / b; });
}

}  // namespace firesteel
