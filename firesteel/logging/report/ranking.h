#pragma once

// Runs in the order of a metric's best value. ranking.js orders the page's table by the same rules.

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "firesteel/logging/report/run_summary.h"

namespace firesteel::detail {

struct MetricGoal {
  std::string metric;
  Goal goal = Goal::minimize;
  std::string_view source;  ///< "logs", "name" or "choice".
};

/// The metrics whose goal is known, with the one that says most about a model first. A goal is
/// known if the logs agree on it, or if none has it and the name is that of a loss or an accuracy.
std::vector<MetricGoal> known_goals(std::span<const RunSummary> runs);

/// The parameters that not all runs have with the same value, in the order in which they were
/// logged. A run with no parameters at all, as from a CSV log, makes none differ.
std::vector<std::string> differing_parameters(std::span<const RunSummary> runs);

struct RankedRun {
  const RunSummary* run = nullptr;
  std::optional<Curve::Point> best{};  ///< The first of the best finite values.
  std::optional<double> last{};        ///< Empty if the run lacks the metric.
  std::optional<int64_t> rank{};       ///< From 1, and shared by ties. Needs a finite last value.
};

/// First the runs whose last value is finite, then those that diverged, then those with no finite
/// value, then those that lack the metric. Ties keep their order.
std::vector<RankedRun> rank_runs(std::span<const RunSummary> runs, const MetricGoal& by);

}  // namespace firesteel::detail
