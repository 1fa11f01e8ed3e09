#pragma once

// Finds the table in a CSV file: its delimiter, its columns, and where its rows begin and end.

#include "firesteel/formats/tables/csv_shape.h"

namespace firesteel::detail {

struct CsvColumn {
  std::string name;  ///< Its position, if the header gives it none.
  bool named = false;
  bool categorical = false;
  const std::vector<std::string>* labels = nullptr;  ///< From `CsvOptions::categories`.
};

struct CsvLayout {
  std::string_view text;  ///< Up to the end of the rows.
  char delimiter;
  RowShape shape;
  std::optional<CsvRecord> header;
  CsvPlace rows;
  std::vector<CsvColumn> columns;
  /// The cells that a row must have. Any columns after them are empty, as far as is known.
  size_t width = 0;
  /// The positions of `CsvOptions::columns`.
  std::vector<size_t> chosen;
};

CsvLayout find_csv_layout(std::string_view text, const CsvOptions& options);

}  // namespace firesteel::detail
