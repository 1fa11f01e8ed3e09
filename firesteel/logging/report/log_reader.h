#pragma once

#include <filesystem>
#include <istream>
#include <string>
#include <vector>

#include "firesteel/logging/report/run_summary.h"

namespace firesteel::detail {

struct ReadLog {
  RunSummary run;
  std::vector<std::string> problems;  ///< Says which lines were left out.
};

enum class LogLimits : uint8_t { enforced, none };

/// Reads what JsonLinesLogger or CsvLogger wrote, without the steps that a resume replaced. Throws
/// an Error with the cause if it is no log, or is past a limit. `log` may be read twice.
ReadLog read_log(std::istream& log, LogLimits limits = LogLimits::enforced);
ReadLog read_log(const std::filesystem::path& path, LogLimits limits = LogLimits::enforced);

/// Whether the file's first line is a logger's. It reads little more than that. Throws an Error
/// with the cause if the file cannot be opened.
bool starts_as_log(const std::filesystem::path& path);

}  // namespace firesteel::detail
