#pragma once

#include <memory>

#include "firesteel/logging/records/log_sink.h"

namespace firesteel {
namespace detail {
class LogOwner;
}

/// Writes a JSON object on one line for each record, with all but its images and artifacts, and one
/// for each change of the run's status.
class FIRESTEEL_API JsonLinesLogger : public LogSink {
 public:
  explicit JsonLinesLogger(const std::filesystem::path& path);

  std::string name() const override;
  std::filesystem::path location() const override { return path_; }
  LastSteps open(const RunStart& run) override;
  void write(std::span<const LogRecord> records) override;
  void finish(RunStatus status) override;

 private:
  friend class HtmlReport;

  /// Returns false, having done nothing, if the log must be read and cut first.
  bool go_on(const RunStart& run);
  void write_status(std::string_view status);

  std::filesystem::path path_;
  std::shared_ptr<detail::LogOwner> owner_;
  int64_t step_ = 0;
  std::string run_;
};

}  // namespace firesteel
