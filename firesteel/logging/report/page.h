#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "firesteel/logging/report/ranking.h"

namespace firesteel::detail {

struct ReportPage {
  std::span<const RunSummary> runs;
  bool live = false;                      ///< The page reloads itself while its run goes on.
  std::string folder{};                   ///< That which holds the runs.
  std::vector<MetricGoal> goals{};        ///< The table starts in the order of the first.
  std::vector<std::string> parameters{};  ///< The table's columns.
  std::vector<std::string> notes{};       ///< What was left out.
};

/// `path` from the root. Throws unless it ends with .html: any other name could be that of a log,
/// which the page would replace.
std::filesystem::path page_path(std::string_view where, const std::filesystem::path& path);

/// Writes the page, which needs no other file.
void write_page(const std::filesystem::path& path, const ReportPage& page);

}  // namespace firesteel::detail
