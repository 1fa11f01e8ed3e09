#pragma once

#include "firesteel/formats/tables/csv_layout.h"

namespace firesteel::detail {

/// Goes through the rows of a table. It passes over gaps, comments, and the header again where
/// files were joined, and refuses any of them that could also be a row.
class CsvRows {
 public:
  CsvRows(const CsvLayout& layout, const CsvOptions& options)
      : layout_(layout),
        options_(options),
        records_(layout.text, layout.delimiter, layout.rows),
        width_(layout.width) {}

  /// Returns false at the end. A row has a cell for each column that any row uses.
  bool next(CsvRecord& row);
  /// Whether a blank line is above the row that `next` gave.
  bool after_gap() const { return after_gap_; }

 private:
  bool keeps_blank(const CsvRecord& row);
  bool repeats_header(const CsvRecord& row) const;
  void check_length(const CsvRecord& row);
  void check_prose(const CsvRecord& row);

  const CsvLayout& layout_;
  const CsvOptions& options_;
  CsvRecords records_;
  size_t width_;
  size_t fewest_cells_ = SIZE_MAX;  ///< Of the rows so far.
  int64_t doubtful_line_ = 0;       ///< Of an empty row that may be one of missing values.
  bool after_gap_ = false;
  bool are_rows_spaced_ = false;  ///< A row so far has a space after its first delimiter.
};

}  // namespace firesteel::detail
