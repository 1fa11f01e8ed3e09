#pragma once

#include "firesteel/logging/log_sink.h"

namespace firesteel {

/// Writes a row for each number, with the columns step, epoch, time, name and value. A name that a
/// spreadsheet could take for a formula, or that starts with an apostrophe, gets one before it.
class FIRESTEEL_API CsvLogger : public LogSink {
 public:
  explicit CsvLogger(const std::filesystem::path& path);

  std::string name() const override;
  LastSteps open(const RunStart& run) override;
  void write(std::span<const LogRecord> records) override;

 private:
  std::filesystem::path path_;
};

}  // namespace firesteel
