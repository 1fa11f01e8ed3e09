#pragma once

#include <optional>

#include "firesteel/logging/records/log_sink.h"

namespace firesteel::detail {

constexpr std::string_view kRunning = "running";
std::string_view status_name(RunStatus status);

constexpr std::string_view goal_name(Goal goal) {
  return goal == Goal::maximize ? "maximize" : "minimize";
}

/// The record's line, or nothing if the format keeps none of it.
std::string json_line(const LogRecord& record);
std::string json_status_line(int64_t step, double time, std::string_view status,
                             std::string_view run);

/// An object with the matrix's "rows" and "labels".
std::string json_matrix(const LogMatrix& matrix);

struct JsonLine {
  LogRecord record;  ///< Its histograms lack their sums.
  std::string status{};
};

/// Empty if `line` is damaged. Throws LogRejected if it is of a later version.
std::optional<JsonLine> parse_json_line(std::string_view line);

}  // namespace firesteel::detail
