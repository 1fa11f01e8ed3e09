#pragma once

#include <functional>
#include <optional>
#include <string>
#include <unordered_map>

#include "firesteel/core/goal.h"
#include "firesteel/engine/engine_base.h"

namespace firesteel::detail {

/// Which metric writes each entry of `state.metrics`. It is a `part_of` the engine.
struct MetricNames {
  struct Owner {
    std::string name;  ///< That under which the metric was attached.
    HandlerHandle publisher;
    std::function<std::optional<Goal>(const std::string& key)> goal;
  };

  std::unordered_map<std::string, std::shared_ptr<const Owner>> owners;

  /// Null unless a metric that is still attached has this entry.
  const Owner* find(const std::string& key) const {
    const auto found = owners.find(key);
    return found != owners.end() && found->second->publisher.attached() ? found->second.get()
                                                                        : nullptr;
  }

  std::optional<Goal> goal_of(const std::string& key) const {
    const Owner* owner = find(key);
    return owner != nullptr ? owner->goal(key == owner->name ? "" : key) : std::nullopt;
  }
};

}  // namespace firesteel::detail
