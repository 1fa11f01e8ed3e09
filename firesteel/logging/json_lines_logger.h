#pragma once

#include "firesteel/logging/log_sink.h"

namespace firesteel {

/// Writes a JSON object on one line for each record, with all but its images and artifacts, and one
/// for each change of the run's status.
class FIRESTEEL_API JsonLinesLogger : public LogSink {
 public:
  explicit JsonLinesLogger(const std::filesystem::path& path);

  std::string name() const override;
  LastSteps open(const RunStart& run) override;
  void write(std::span<const LogRecord> records) override;
  void finish(RunStatus status) override;

 private:
  void write_status(std::string_view status);

  std::filesystem::path path_;
  int64_t step_ = 0;
};

}  // namespace firesteel
