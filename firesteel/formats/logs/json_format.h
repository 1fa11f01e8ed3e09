#pragma once

// The lines that JsonLinesLogger writes.

#include <optional>

#include "firesteel/formats/logs/log_record.h"

namespace firesteel::detail {

constexpr std::string_view kRunning = "running";
std::string_view status_name(RunStatus status);

constexpr std::string_view goal_name(Goal goal) {
  return goal == Goal::maximize ? "maximize" : "minimize";
}

/// The record's line. Empty if it has only images and artifacts, which the format does not keep.
std::string json_line(const LogRecord& record);
std::string json_status_line(int64_t step, double time, std::string_view status,
                             std::string_view run);

/// An object with the matrix's "rows" and "labels".
Dict json_matrix(const LogMatrix& matrix);

struct JsonLine {
  LogRecord record;  ///< The sums of its histograms are 0, since the format does not keep them.
  std::string status{};
};

/// Empty if `line` is damaged. Throws LogRejected if it is of a later version.
std::optional<JsonLine> parse_json_line(std::string_view line);

}  // namespace firesteel::detail
