#pragma once

// The rows that CsvLogger writes.

#include <optional>

#include "firesteel/formats/logs/log_record.h"

namespace firesteel::detail {

constexpr std::string_view kCsvHeader = "step,epoch,time,name,value";

/// A line for each of the record's numbers.
std::string csv_rows(const LogRecord& record);

/// A record with one entry. Empty if `line` is not such a row.
std::optional<LogRecord> parse_csv_row(std::string_view line);

}  // namespace firesteel::detail
