#include "firesteel/logging/json_lines_logger.h"

#include "firesteel/formats/logs/json_format.h"
#include "firesteel/io/growing_file.h"
#include "firesteel/logging/records/values.h"
#include "firesteel/logging/sinks/log_owner.h"

namespace firesteel {

JsonLinesLogger::JsonLinesLogger(const std::filesystem::path& path)
    : path_(detail::fixed_path("JsonLinesLogger", path)),
      owner_(std::make_shared<detail::LogOwner>(path_)) {}

std::string JsonLinesLogger::name() const { return detail::concat("JsonLinesLogger ", path_); }

bool JsonLinesLogger::go_on(const RunStart& run) {
  if (!owner_->goes_on(run)) return false;
  step_ = run.step;
  write_status(detail::kRunning);
  return true;
}

LogSink::LastSteps JsonLinesLogger::open(const RunStart& run) {
  if (go_on(run)) return {};
  const bool resumes = owner_->take(run, {{path_, path_.filename()}});
  run_ = run.id;
  LastSteps kept;
  uint64_t size = 0;
  if (resumes && std::filesystem::is_regular_file(path_)) {
    bool first = true;
    size = detail::read_whole_lines(path_, [&](std::string_view text) {
      const auto line = detail::parse_json_line(text);
      if (std::exchange(first, false) && !line) return false;
      if (!line) return true;
      if (line->record.step > run.step) return false;
      for (const LogEntry& entry : line->record.entries) kept[entry.name] = line->record.step;
      return true;
    });
  }
  detail::keep_start_of(path_, size);
  step_ = run.step;
  write_status(detail::kRunning);
  return kept;
}

void JsonLinesLogger::write(std::span<const LogRecord> records) {
  owner_->will_write(records.empty() ? 0 : records.back().step);
  std::string lines;
  for (const LogRecord& record : records) lines += detail::json_line(record);
  if (!records.empty()) step_ = records.back().step;
  detail::append_to_file(path_, lines);
}

void JsonLinesLogger::finish(RunStatus status) {
  write_status(detail::status_name(status));
  owner_->finish();
}

void JsonLinesLogger::write_status(std::string_view status) {
  detail::append_to_file(
      path_, detail::json_status_line(step_, detail::seconds_since_1970(), status, run_));
}

}  // namespace firesteel
