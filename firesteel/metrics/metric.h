#pragma once

#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "firesteel/core/goal.h"
#include "firesteel/core/supervised_output.h"
#include "firesteel/engine/engine_base.h"
#include "firesteel/metrics/input.h"
#include "firesteel/metrics/state.h"
#include "firesteel/metrics/usage.h"

namespace firesteel {

namespace detail {

class MetricNode;
struct MetricAccess;

using InputSink = std::function<void(const MetricInput&)>;
using InputTransform = std::function<void(const MetricInput&, const InputSink&)>;
using InputReader = MetricInput (*)(EngineBase&);

/// As float64, from a number or a tensor.
FIRESTEEL_API at::Tensor real_tensor(const Value& value);

template <class Engine>
MetricInput read_output(EngineBase& engine) {
  MetricInput input = MetricInput::of(static_cast<Engine&>(engine).state().output);
  input.has_several_heads =
      engine.state().has_several_heads && input.output.holds<SupervisedOutput>();
  if (input.has_several_heads) input.y_pred.reset();
  return input;
}

template <class Result, class Argument>
std::remove_cvref_t<Argument> argument_of(const std::function<Result(Argument)>&);

}  // namespace detail

/// What `compute` throws when a metric has too few samples to have a value.
class FIRESTEEL_API NotComputableError : public Error {
 public:
  using Error::Error;
};

/// A metric of your own. Saving and merging follow from how `update` writes the state.
struct MetricDefinition {
  std::string name = "Metric";  ///< For errors.
  /// Optional: writes initial values, such as a prior, to the empty state. When ranks merge, the
  /// sums and rows that it wrote are counted once, and not once for each rank.
  std::function<void(MetricState&)> reset;
  std::function<void(MetricState&, const MetricInput&)> update;
  std::function<Value(const MetricState&)> compute;
  /// Whether `update` heeds `MetricInput::mask`. If not, a mask is an error.
  bool takes_mask = false;
  /// Which way its value is better, for the handlers that look it up by name.
  std::optional<Goal> goal{};
};

/// Detaches a metric. Dropping it leaves the metric attached, and it may outlive the engine.
class FIRESTEEL_API MetricHandle {
 public:
  void remove();
  bool attached() const;

 private:
  friend class Metric;
  std::vector<HandlerHandle> handlers_;
};

/// Gathers batches and computes a value. Like a `torch::nn` module holder it is a handle: copies
/// share their state, and any metric converts to this type with no loss.
class FIRESTEEL_API Metric {
 public:
  explicit Metric(MetricDefinition definition);

  const std::string& name() const;
  /// Which way its value is better, if that is known.
  std::optional<Goal> goal() const;
  /// This metric, with that direction. It shares its state.
  Metric with_goal(Goal goal) const;

  void reset();
  void update(const MetricInput& input);
  void update(const at::Tensor& y_pred, const at::Tensor& y, const at::Tensor& mask = {});
  /// Takes whatever `MetricInput::of` reads, or the transform takes.
  template <class Output>
  void update(const Output& output) {
    update(MetricInput::of(output));
  }
  /// The value so far: a number, a CPU tensor, or a list or Dict of them. It waits for the device,
  /// and throws if the metric is empty or was given values that it cannot take.
  Value compute() const;

  Dict state_dict() const;
  void load_state_dict(const Dict& state);
  /// Adds what a metric with the same options has gathered, given as its `state_dict`.
  void merge(const Dict& state);
  void merge(const Metric& other) { merge(other.state_dict()); }

  /// Returns a new metric that holds what this one has gathered on all ranks. Every rank must call
  /// it. A metric that is attached to a shared engine is merged without this call.
  Metric across_ranks() const;

  /// The same metric with an empty state of its own.
  Metric clone() const;

  /// Metrics that are computed from this one, and share its state.
  Metric mean() const;
  Metric pow(double exponent) const;
  /// An entry of a tensor or a list.
  Metric operator[](int64_t index) const;

  /// This metric, reading `transform(output)`. The parameter of `transform` names the output's
  /// type, so it cannot be `auto`.
  template <class F>
  Metric with_transform(F transform) const {
    using Output = decltype(detail::argument_of(std::function(transform)));
    return transformed(
        [transform](const MetricInput& input, const detail::InputSink& sink) mutable {
          if constexpr (std::same_as<Output, MetricInput>) {
            sink(MetricInput::of(transform(input)));
          } else {
            sink(MetricInput::of(transform(input.output.as<Output>())));
          }
        });
  }

  /// Keeps `state.metrics[name]` up to date, and puts this metric in the engine's saved state. By
  /// default it covers each epoch, except for RunningAverage and Frequency, which follow each
  /// batch. A metric that is attached to several engines, or with several usages, has a separate
  /// state for each, and `compute` reads the one that was used last.
  template <std::derived_from<EngineBase> Engine>
  MetricHandle attach(Engine& engine, const std::string& name,
                      const std::optional<MetricUsage>& usage = {}) const {
    return attach_to(engine, &detail::read_output<Engine>, name, usage);
  }

 protected:
  explicit Metric(std::shared_ptr<detail::MetricNode> node) : node_(std::move(node)) {}

 private:
  friend struct detail::MetricAccess;

  Metric transformed(detail::InputTransform transform) const;
  MetricHandle attach_to(EngineBase& engine, detail::InputReader read, const std::string& name,
                         const std::optional<MetricUsage>& usage) const;

  std::shared_ptr<detail::MetricNode> node_;
};

/// Metrics by name, in order.
class FIRESTEEL_API MetricSet {
 public:
  using Entry = std::pair<std::string, Metric>;

  MetricSet() = default;
  MetricSet(std::initializer_list<Entry> entries);

  void add(std::string name, Metric metric);
  const Metric& at(std::string_view name) const;

  template <std::derived_from<EngineBase> Engine>
  void attach(Engine& engine, const std::optional<MetricUsage>& usage = {}) const {
    for (const auto& [name, metric] : entries_) metric.attach(engine, name, usage);
  }

  size_t size() const { return entries_.size(); }
  bool empty() const { return entries_.empty(); }
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }

 private:
  std::vector<Entry> entries_;
  std::unordered_map<std::string, size_t> positions_;
};

}  // namespace firesteel
