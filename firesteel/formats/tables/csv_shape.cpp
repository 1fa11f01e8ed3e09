#include "firesteel/formats/tables/csv_shape.h"

#include <algorithm>

#include "firesteel/formats/tables/csv_numbers.h"

namespace firesteel::detail {

RowShape::RowShape(const CsvSample& sample, const CsvOptions& options)
    : options_(&options), spaced_(sample.delimiter == ' '), numeric_(sample.cells_in_row) {
  std::vector<int> balance(sample.cells_in_row);
  for (const SampledRecord* record : sample.body()) {
    if (record->cells.size() == sample.cells_in_row) {
      width_ = std::max(width_, record->used());
      filled_ = std::max(filled_, record->filled);
    }
    for (size_t i = 0; record->numbers > 0 && i < std::min(record->used(), balance.size()); ++i) {
      const std::string_view cell = record->cells[i].text;
      if (!is_missing_number(cell, options.missing_marks)) {
        balance[i] += is_number_cell(cell) ? 1 : -1;
      }
    }
  }
  for (size_t i = 0; i < balance.size(); ++i) numeric_[i] = balance[i] > 0;
}

bool RowShape::has_numbers() const { return std::ranges::count(numeric_, true) > 0; }

void RowShape::set_labels(size_t position) {
  if (position < numeric_.size()) numeric_[position] = false;
}

const CsvCell* RowShape::text_among_numbers(const CsvRecord& record) const {
  for (size_t i = 0; i < std::min(record.cells.size(), numeric_.size()); ++i) {
    if (numeric_[i] && is_text_cell(record.cells[i], *options_)) return &record.cells[i];
  }
  return nullptr;
}

bool RowShape::could_be_row(const CsvRecord& record) const {
  return record.cells.size() >= width_ && record.used() <= numeric_.size() &&
         text_among_numbers(record) == nullptr;
}

bool RowShape::is_comment(const CsvRecord& record) const {
  if (!record.marked()) return false;
  if (spaced_) return !could_be_row(record);
  const bool numbers = std::ranges::any_of(record.cells, is_number_cell, &CsvCell::text);
  if (numeric_[0]) return !numbers || record.cells.size() < width_;
  return !numbers && (record.cells.size() < width_ || record.used() > numeric_.size());
}

}  // namespace firesteel::detail
