#pragma once

#include <concepts>
#include <functional>
#include <string>

#include "firesteel/core/goal.h"
#include "firesteel/engine/engine_base.h"

namespace firesteel {

/// The number that a handler watches: the name of a metric, or a function of the engine.
class FIRESTEEL_API Score {
 public:
  Score(std::string metric);
  Score(const char* metric) : Score(std::string(metric)) {}
  template <std::invocable<const EngineBase&> F>
  Score(F function) : read_(std::move(function)) {}

  double operator()(const EngineBase& engine) const { return read_(engine); }
  /// The metric's name, or nothing for a function.
  const std::string& metric() const { return metric_; }

 private:
  std::string metric_;
  std::function<double(const EngineBase&)> read_;
};

/// A function for the handlers of one engine that gives the count of `event` in another. By default
/// the event is the one that the handler runs on.
FIRESTEEL_API std::function<int64_t(const EngineBase&)> global_step_from_engine(
    EngineBase& engine, std::optional<Event> event = {});

}  // namespace firesteel
