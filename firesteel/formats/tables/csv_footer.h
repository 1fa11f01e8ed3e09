#pragma once

#include <map>
#include <optional>
#include <span>

#include "firesteel/formats/tables/csv_records.h"

namespace firesteel::detail {

/// Finds a row whose first cell that is not empty says Total, Sum, Average or the like.
class TotalsSearch {
 public:
  void note(const CsvRecord& row);
  /// The first such row among the last three. A word that several rows have, or that has a plain
  /// row of numbers below it, is only a label.
  std::optional<CsvPlace> found() const;

 private:
  struct Word {
    int64_t count = 0;
    int64_t row = 0;
    CsvPlace place;
  };

  std::map<std::string, Word> words_;
  int64_t rows_ = 0;
  int64_t last_plain_row_ = 0;
};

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

/// Refuses a row near the end of `text`, which is `what`.
[[noreturn]] void refuse_footer(CsvPlace row, std::string_view text, std::string_view what);

}  // namespace firesteel::detail
