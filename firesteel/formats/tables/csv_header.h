#pragma once

// Tells the header of a CSV file from the titles above it and the rows below it.

#include "firesteel/formats/tables/csv_shape.h"

namespace firesteel::detail {

struct CsvHeader {
  const SampledRecord* record = nullptr;  ///< Null if the table has none.
  /// A cell for each column, which is empty where the column has no name.
  std::vector<CsvCell> names;
  CsvPlace rows;  ///< Where they begin.
};

/// Refuses a line that could be a row or something else, unless the options say which.
CsvHeader find_header(const CsvSample& sample, CsvPlace start, const RowShape& shape,
                      const CsvOptions& options, const WantedNames& wanted);

}  // namespace firesteel::detail
