#pragma once

// What a log holds.

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "firesteel/core/error.h"
#include "firesteel/core/goal.h"
#include "firesteel/core/value.h"

namespace firesteel {

namespace detail {
class HeldFile;
}

/// The finite elements of a tensor, in buckets of equal width from `min` to `max`.
struct LogHistogram {
  double min = 0;
  double max = 0;
  double sum = 0;
  double sum_of_squares = 0;
  std::vector<int64_t> counts;  ///< Empty if no element is finite.
  int64_t not_finite = 0;
};

struct LogImage {
  int64_t height = 0;
  int64_t width = 0;
  int64_t channels = 0;         ///< 1 (grey), 3 (RGB) or 4 (RGBA).
  std::vector<uint8_t> pixels;  ///< Row by row, with a pixel's channels together.
};

/// A table of numbers, such as a confusion matrix.
struct LogMatrix {
  int64_t rows = 0;
  int64_t columns = 0;
  std::vector<double> values;       ///< Row by row.
  std::vector<std::string> labels;  ///< Of the rows and the columns alike, or empty.
};

struct LogEntry {
  std::string name;  ///< Valid UTF-8 with no control character.
  std::variant<double, std::string, LogHistogram, LogImage, LogMatrix> value;
};

/// What was logged together. It holds no tensor.
struct LogRecord {
  int64_t step = 0;  ///< The trainer's iteration, plus those of its earlier runs.
  int64_t epoch = 0;
  double time = 0;  ///< Seconds since 1970.
  std::vector<LogEntry> entries;
  Dict parameters;  ///< Booleans, numbers and strings.
  std::vector<std::filesystem::path> artifacts;
  /// The files of `artifacts`, kept open since they were logged, for Firesteel's own sinks.
  std::vector<std::shared_ptr<const detail::HeldFile>> held_files{};
  /// Which way each entry is better, for those that are metrics with a goal.
  std::map<std::string, Goal> goals{};
};

enum class RunStatus : uint8_t {
  finished,
  failed,
  stopped  ///< By `stop_on_signal`, or because the logger was destroyed in mid-run.
};

/// What a sink throws when trying again cannot help. What it was given is then dropped, and
/// counted as lost.
class FIRESTEEL_API LogRejected : public Error {
 public:
  using Error::Error;
  /// For a sink that took all but `lost` of the values and files that it was given.
  LogRejected(const std::string& message, size_t lost) : Error(message), lost(lost) {}

  std::optional<size_t> lost;
};

}  // namespace firesteel
