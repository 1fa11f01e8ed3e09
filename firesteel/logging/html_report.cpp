#include "firesteel/logging/html_report.h"

#include "firesteel/formats/logs/json_format.h"
#include "firesteel/io/input_file.h"
#include "firesteel/logging/report/comparison.h"
#include "firesteel/logging/report/log_reader.h"
#include "firesteel/logging/report/page.h"
#include "firesteel/logging/sinks/log_owner.h"

namespace firesteel {
namespace {

std::filesystem::path log_beside(std::filesystem::path page) {
  return page.replace_extension(".jsonl");
}

}  // namespace

HtmlReport::HtmlReport(const std::filesystem::path& path)
    : path_(detail::page_path("HtmlReport", path)),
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
  const std::filesystem::path log = log_.location();
  detail::ReadLog read =
      detail::reading(log, [&] { return detail::read_log(log, detail::LogLimits::none); });
  for (const std::string& problem : read.problems) detail::warn(log, ": ", problem);
  *summary_ = std::move(read.run);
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
  detail::write_page(path_, {.runs = {summary_.get(), 1}, .live = true});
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
  detail::compare_runs(runs, path);
}

}  // namespace firesteel
