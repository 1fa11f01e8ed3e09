#include "firesteel/formats/tables/csv_rows.h"

#include <algorithm>

#include "firesteel/formats/tables/csv_numbers.h"
#include "firesteel/io/input_file.h"

namespace firesteel::detail {
namespace {

[[noreturn]] void refuse_empty_row(int64_t line) {
  refuse("line ", line, " is empty, so it may be a gap or a row of missing values;",
         " pass .keep_empty_rows = false to leave it out, or true with .missing");
}

}  // namespace

bool CsvRows::next(CsvRecord& row) {
  after_gap_ = false;
  while (records_.next(row)) {
    if (row.blank() && !keeps_blank(row)) {
      after_gap_ = true;
      continue;
    }
    if (layout_.shape.is_comment(row) || repeats_header(row)) {
      if (width_ == 1) doubtful_line_ = 0;
      continue;
    }
    if (doubtful_line_ > 0) refuse_empty_row(doubtful_line_);
    refuse_fence(row);
    check_length(row);
    check_prose(row);
    return true;
  }
  // Any file may end in blank lines, but bare delimiters were written for a row.
  if (doubtful_line_ > 0 && width_ > 1) refuse_empty_row(doubtful_line_);
  return false;
}

// Spreadsheets and pandas write a row of missing values as bare delimiters, or in a single column
// as a blank line. People make gaps in the same ways.
bool CsvRows::keeps_blank(const CsvRecord& row) {
  if (row.cells.size() < width_) return false;
  if (options_.keep_empty_rows) return *options_.keep_empty_rows;
  if (doubtful_line_ == 0 && (options_.missing || width_ == 1)) doubtful_line_ = row.line;
  return false;
}

bool CsvRows::repeats_header(const CsvRecord& row) const {
  if (!layout_.header ||
      !std::ranges::equal(row.cells, layout_.header->cells, {}, &CsvCell::text, &CsvCell::text)) {
    return false;
  }
  if (!layout_.shape.could_be_row(row)) return true;
  const auto is_text = [&](const CsvCell& cell) { return is_text_cell(cell, options_); };
  if (row.used() == 1 || std::ranges::none_of(row.cells, is_text)) return false;
  refuse("line ", row.line, " repeats the header, and could also be a row; remove it, or keep it",
         " with .header = false and .skip_lines = ", layout_.header->line);
}

// A comment such as "# Saved May 3, 2024" fits a table of a label and a number. Unlike that table's
// rows, it has a space after its comma.
void CsvRows::check_prose(const CsvRecord& row) {
  if (layout_.delimiter == ' ' || row.cells.size() < 2 || row.cells[1].text.empty()) return;
  const bool spaced = layout_.text[row.cells[1].text.data() - layout_.text.data() - 1] == ' ';
  if (spaced && !are_rows_spaced_ && row.marked()) {
    refuse("line ", row.line, " starts as a comment does, and could also be a row; remove it, or",
           " put its first cell in quotes if it is a row");
  }
  are_rows_spaced_ |= spaced;
}

void CsvRows::check_length(const CsvRecord& row) {
  const size_t used = row.used();
  const bool too_long = used > std::min(layout_.columns.size(), fewest_cells_);
  if (too_long || row.cells.size() < width_) {
    std::string_view advice = "; .skip_lines leaves out a title, and .skip_last_lines a footer";
    if (too_long) advice = "; a cell with the delimiter in it needs quotes, or another .delimiter";
    if (row.cells.size() == 1 && fewest_cells_ == SIZE_MAX) {
      advice = "; .skip_lines leaves out a title, and .delimiter = ';' reads one column";
    }
    if (layout_.delimiter == ' ') advice = "; pass .delimiter if spaces do not part the cells";
    const size_t count = too_long ? used : row.cells.size();
    refuse("line ", row.line, " has ", count, count == 1 ? " cell" : " cells",
           ", and the table has ", width_, width_ == 1 ? " column" : " columns", advice);
  }
  width_ = std::max(width_, used);
  fewest_cells_ = std::min(fewest_cells_, row.cells.size());
}

}  // namespace firesteel::detail
