#pragma once

#include <span>

#include "firesteel/data/tables/csv_records.h"

namespace firesteel::detail {

/// Whether the first cell that is not empty says Total, Sum, Average or the like.
bool is_labelled_total(const CsvRecord& row);

/// The numbers of one column, to see whether the last is the sum of the others.
struct ColumnSum {
  double sum = 0;  ///< With the last.
  int64_t nonzero = 0;
  double last = 0;  ///< 0 if it is missing.

  void add(double value) {
    sum += value;
    nonzero += value != 0 ? 1 : 0;
    last = value;
  }
};

/// Whether each number of the last row is the sum of its column, in too many cells for chance.
bool ends_in_sums(std::span<const ColumnSum> columns);

/// Refuses the last row, which is `what`.
[[noreturn]] void refuse_footer(const CsvRecord& row, std::string_view text, std::string_view what);

}  // namespace firesteel::detail
