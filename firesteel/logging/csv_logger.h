#pragma once

#include <memory>

#include "firesteel/logging/records/log_sink.h"

namespace firesteel {
namespace detail {
class LogOwner;
}

/// Writes a row for each number, with the columns step, epoch, time, name and value. A name that a
/// spreadsheet could take for a formula, or that starts with an apostrophe, gets one before it.
class FIRESTEEL_API CsvLogger : public LogSink {
 public:
  explicit CsvLogger(const std::filesystem::path& path);

  std::string name() const override;
  std::filesystem::path location() const override { return path_; }
  LastSteps open(const RunStart& run) override;
  void write(std::span<const LogRecord> records) override;
  void finish(RunStatus status) override;

 private:
  std::filesystem::path path_;
  std::shared_ptr<detail::LogOwner> owner_;
};

}  // namespace firesteel
