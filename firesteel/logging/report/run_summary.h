#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "firesteel/logging/log_sink.h"
#include "firesteel/logging/report/curve.h"

namespace firesteel::detail {

/// What a report shows of one run. Its size does not grow with the run's length.
class RunSummary {
 public:
  /// Reads a JSON Lines or CSV log, or that of a run's folder. Damaged lines get a warning.
  static RunSummary read(const std::filesystem::path& path);

  void add(const LogRecord& record);
  std::string json() const;

  std::string name;
  std::string status;       ///< Empty if the log does not say.
  bool is_on_page = false;  ///< For a live report: nothing has changed since it was written.

 private:
  int64_t step_ = 0;
  int64_t epoch_ = 0;
  double updated_ = 0;
  Dict parameters_;
  std::map<std::string, Curve> curves_;
  std::map<std::string, std::pair<int64_t, LogMatrix>> matrices_;  // The last, with its step.
  std::map<std::string, std::string> texts_;
};

/// The page, which needs no other file.
std::string report_page(std::span<const RunSummary> runs, bool live);

}  // namespace firesteel::detail
