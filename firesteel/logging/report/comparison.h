#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "firesteel/core/api.h"
#include "firesteel/logging/report/ranking.h"

namespace firesteel::detail {

struct RankingChoice {
  std::optional<std::string> metric{};  ///< By default the first of `known_goals`.
  std::optional<Goal> goal{};           ///< By default the metric's own.
};

/// It cannot be copied, since `ranking` points into `runs`.
struct Comparison {
  Comparison() = default;
  Comparison(Comparison&&) = default;

  std::vector<RunSummary> runs;
  std::vector<std::filesystem::path> logs;  ///< That of each run.
  std::optional<MetricGoal> ranked_by;      ///< Empty if none was chosen and no goal is known.
  std::vector<RankedRun> ranking;           ///< Every run, also if there is nothing to rank by.
  std::vector<std::string> parameters;      ///< Those that differ.
  std::vector<std::string> notes;           ///< What was left out.
};

/// Finds the runs in and below `paths`, ranks them, and writes their page. What cannot be read is
/// left out with a warning, unless that leaves no run.
FIRESTEEL_API Comparison compare_runs(std::span<const std::filesystem::path> paths,
                                      const std::filesystem::path& page,
                                      const RankingChoice& choice = {});

}  // namespace firesteel::detail
