#pragma once

#include <map>
#include <string>
#include <vector>

#include "firesteel/engine/engine.h"
#include "firesteel/logging/logger.h"
#include "tests/support/support.h"

namespace firesteel::testing {

using Points = std::vector<std::pair<int64_t, double>>;

/// A sink that keeps what it is given. Read it once the logger has been flushed.
struct Recorder : LogSink {
  static std::shared_ptr<Recorder> of(Logger& logger) {
    const auto recorder = std::make_shared<Recorder>();
    logger.add(recorder);
    return recorder;
  }

  std::string name() const override { return "Recorder"; }
  LastSteps open(const RunStart& run) override {
    starts.push_back(run);
    return {};
  }
  void write(std::span<const LogRecord> batch) override {
    for (const LogRecord& record : batch) {
      records.push_back(record);
      for (const LogEntry& entry : record.entries) {
        last[entry.name] = entry;
        if (const auto* number = std::get_if<double>(&entry.value)) {
          points[entry.name].emplace_back(record.step, *number);
        }
      }
    }
  }
  void finish(RunStatus status) override { ends.push_back(status); }

  template <class T = double>
  const T& value(const std::string& name) const {
    return std::get<T>(last.at(name).value);
  }

  std::vector<RunStart> starts;
  std::vector<RunStatus> ends;
  std::vector<LogRecord> records;
  std::map<std::string, Points> points;
  std::map<std::string, LogEntry> last;
};

/// Its output is the iteration plus `offset`.
inline Engine<Nothing, double> counting_engine(double offset = 0) {
  return Engine<Nothing, double>(
      [offset](EngineBase& engine, Nothing&) { return double(engine.state().iteration) + offset; });
}

/// What is written to standard error while `action` runs.
inline std::string warnings_of(const std::function<void()>& action) {
  ::testing::internal::CaptureStderr();
  const std::string error = error_of(action);
  EXPECT_EQ(error, error_of([] {}));
  return ::testing::internal::GetCapturedStderr();
}

}  // namespace firesteel::testing
