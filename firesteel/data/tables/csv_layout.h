#pragma once

// Finds the table in a CSV file: its delimiter, its header, and where its rows begin.

#include "firesteel/data/tables/csv.h"
#include "firesteel/data/tables/csv_records.h"

namespace firesteel::detail {

struct CsvLayout {
  char delimiter;
  /// One for each column. It is empty for a column with nothing in it, which is not read.
  std::vector<std::string> names;
  /// At the first row of data.
  CsvRecords rows;
};

CsvLayout find_csv_layout(std::string_view text, const CsvOptions& options);

}  // namespace firesteel::detail
