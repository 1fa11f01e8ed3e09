#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>

#include "firesteel/formats/logs/log_record.h"

namespace firesteel {

struct RunStart {
  std::string id;    ///< 32 hexadecimal digits, which a resumed run keeps.
  int64_t step = 0;  ///< 0 for a new run. Otherwise the steps after this one will come again.
  /// For a resumed run with a folder, its JSON Lines log. From it a sink can get what it missed.
  std::filesystem::path history;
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
