#include "firesteel/logging/csv_logger.h"

#include "firesteel/formats/logs/csv_format.h"
#include "firesteel/io/growing_file.h"
#include "firesteel/logging/sinks/log_owner.h"

namespace firesteel {

CsvLogger::CsvLogger(const std::filesystem::path& path)
    : path_(detail::fixed_path("CsvLogger", path)),
      owner_(std::make_shared<detail::LogOwner>(path_)) {}

std::string CsvLogger::name() const { return detail::concat("CsvLogger ", path_); }

LogSink::LastSteps CsvLogger::open(const RunStart& run) {
  if (owner_->goes_on(run)) return {};
  const bool resumes = owner_->take(run, {{path_, path_.filename()}});
  LastSteps kept;
  uint64_t size = 0;
  if (resumes && std::filesystem::is_regular_file(path_)) {
    bool first = true;
    size = detail::read_whole_lines(path_, [&](std::string_view line) {
      if (std::exchange(first, false)) return line == detail::kCsvHeader;
      const auto row = detail::parse_csv_row(line);
      if (row && row->step > run.step) return false;
      if (row) kept[row->entries[0].name] = row->step;
      return true;
    });
  }
  detail::keep_start_of(path_, size);
  write({});
  return kept;
}

void CsvLogger::write(std::span<const LogRecord> records) {
  owner_->will_write(records.empty() ? 0 : records.back().step);
  std::string rows;
  for (const LogRecord& record : records) rows += detail::csv_rows(record);
  detail::append_to_file(path_, rows, detail::concat(detail::kCsvHeader, '\n'));
}

void CsvLogger::finish(RunStatus /*status*/) { owner_->finish(); }

}  // namespace firesteel
