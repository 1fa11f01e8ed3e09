#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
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

struct RunStart {
  std::string id;    ///< 32 hexadecimal digits, which a resumed run keeps.
  int64_t step = 0;  ///< 0 for a new run. Otherwise the steps after this one will come again.
  /// For a resumed run with a folder, its JSON Lines log. From it a sink can get what it missed.
  std::filesystem::path history;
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

/// Where records go. A Logger calls each sink on a thread of its own, one call at a time. A call
/// that throws is repeated after a while, so it should leave nothing half written.
class FIRESTEEL_API LogSink {
 public:
  /// For each name, the last step at which the sink has a value.
  using LastSteps = std::map<std::string, int64_t, std::less<>>;

  virtual ~LogSink() = default;

  /// Stands for the sink in warnings.
  virtual std::string name() const = 0;
  /// The file that it writes, if any. A second run is refused while one is logging there.
  virtual std::filesystem::path location() const { return {}; }
  /// Begins or continues a run. The sink forgets the steps after `run.step` if it can, and returns
  /// what it still has, which it is then not given again.
  virtual LastSteps open(const RunStart& /*run*/) { return {}; }
  /// Until the next `open`, steps never go down and no name comes twice at one step.
  virtual void write(std::span<const LogRecord> records) = 0;
  /// Is called some seconds after a write, and when the logger is flushed.
  virtual void flush() {}
  /// The run has ended. Records may still follow, such as those of a last evaluation.
  virtual void finish(RunStatus /*status*/) {}
  /// Is called from another thread when the logger gives up on a call that has not returned.
  virtual void cancel() noexcept {}
  /// A second sink, or null. It gets the strings, images, matrices and artifacts in place of this
  /// one, on a thread of its own, so that a slow upload does not hold up the numbers.
  virtual std::shared_ptr<LogSink> file_sink() { return nullptr; }
};

}  // namespace firesteel
