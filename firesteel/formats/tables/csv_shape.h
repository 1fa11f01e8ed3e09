#pragma once

#include "firesteel/formats/tables/csv_sample.h"

namespace firesteel::detail {

/// What the rows of a sample look like, to tell other lines from them.
class RowShape {
 public:
  RowShape(const CsvSample& sample, const CsvOptions& options);

  /// The cells of a row up to the last that any row uses, and the most that one fills.
  size_t width() const { return width_; }
  size_t filled() const { return filled_; }
  bool has_numbers() const;
  /// Says that a column holds labels, even if they look like numbers.
  void set_labels(size_t position);

  /// The first cell that holds text where the rows hold numbers, or null.
  const CsvCell* text_among_numbers(const CsvRecord& record) const;
  bool could_be_row(const CsvRecord& record) const;
  /// Whether it starts with "# ", and cannot be a row whose first cell does.
  bool is_comment(const CsvRecord& record) const;

 private:
  const CsvOptions* options_;
  bool spaced_;
  std::vector<bool> numeric_;
  size_t width_ = 1;
  size_t filled_ = 1;
};

}  // namespace firesteel::detail
