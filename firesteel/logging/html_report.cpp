#include "firesteel/logging/html_report.h"

#include "firesteel/core/durable_file.h"
#include "firesteel/logging/report/run_summary.h"
#include "firesteel/logging/sinks/json_format.h"
#include "firesteel/logging/sinks/log_file.h"
#include "firesteel/logging/sinks/log_owner.h"

namespace firesteel {
namespace {

// Any other name could be that of a log, which the page would replace.
std::filesystem::path page_path(std::string_view where, const std::filesystem::path& path) {
  if (path.extension() != ".html" && path.extension() != ".htm") {
    detail::fail(where, "expected a path that ends with .html, got ", path);
  }
  return detail::fixed_path(where, path);
}

std::filesystem::path log_beside(std::filesystem::path page) {
  return page.replace_extension(".jsonl");
}

void write_page(const std::filesystem::path& path, std::span<const detail::RunSummary> runs,
                bool live) {
  detail::create_folder_durably(path.parent_path());
  detail::write_file_atomically(path, detail::report_page(runs, live));
}

}  // namespace

HtmlReport::HtmlReport(const std::filesystem::path& path)
    : path_(page_path("HtmlReport", path)),
      log_(log_beside(path_)),
      summary_(std::make_shared<detail::RunSummary>()) {}

std::string HtmlReport::name() const { return detail::concat("HtmlReport ", path_); }

LogSink::LastSteps HtmlReport::open(const RunStart& run) {
  if (!summary_->status.empty() && log_.go_on(run)) {
    summary_->status = detail::kRunning;
    summary_->is_on_page = false;
    return {};
  }
  LastSteps kept = log_.open(run);
  *summary_ = detail::RunSummary::read(log_beside(path_));
  summary_->name = path_.parent_path().filename().string();
  flush();
  return kept;
}

void HtmlReport::write(std::span<const LogRecord> records) {
  log_.write(records);
  summary_->is_on_page = false;
  for (const LogRecord& record : records) summary_->add(record);
}

void HtmlReport::flush() {
  if (summary_->is_on_page) return;
  log_.owner_->will_write(0);
  write_page(path_, {summary_.get(), 1}, /*live=*/true);
  summary_->is_on_page = true;
}

void HtmlReport::finish(RunStatus status) {
  summary_->status = detail::status_name(status);
  summary_->is_on_page = false;
  flush();
  log_.finish(status);
}

void write_report(const std::vector<std::filesystem::path>& runs,
                  const std::filesystem::path& path) {
  const std::filesystem::path page = page_path("write_report", path);
  if (runs.empty()) detail::fail("write_report", "expected at least one run, got none");
  std::vector<detail::RunSummary> summaries;
  for (const std::filesystem::path& run : runs) {
    summaries.push_back(detail::RunSummary::read(run));
    summaries.back().name = (run.has_filename() ? run : run.parent_path()).string();
  }
  write_page(page, summaries, /*live=*/false);
}

}  // namespace firesteel
