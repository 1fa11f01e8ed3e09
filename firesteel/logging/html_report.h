#pragma once

#include <memory>

#include "firesteel/logging/json_lines_logger.h"

namespace firesteel {

namespace detail {
class RunSummary;
}

/// Keeps one self-contained page up to date. The records also go to a JSON Lines file beside it,
/// with the extension .jsonl, from which a resumed run and `write_report` start.
class FIRESTEEL_API HtmlReport : public LogSink {
 public:
  explicit HtmlReport(const std::filesystem::path& path);

  std::string name() const override;
  std::filesystem::path location() const override { return log_.location(); }
  LastSteps open(const RunStart& run) override;
  void write(std::span<const LogRecord> records) override;
  void flush() override;
  void finish(RunStatus status) override;

 private:
  std::filesystem::path path_;
  JsonLinesLogger log_;
  std::shared_ptr<detail::RunSummary> summary_;
};

/// Writes the page that ranks and compares `runs`. Each is a JSON Lines or CSV log, or a folder
/// that is searched at any depth. A log that cannot be read is left out with a warning.
FIRESTEEL_API void write_report(const std::vector<std::filesystem::path>& runs,
                                const std::filesystem::path& path);

}  // namespace firesteel
