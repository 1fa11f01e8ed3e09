#include "firesteel/data/tables/csv_footer.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "firesteel/core/input_file.h"
#include "firesteel/data/tables/text_encoding.h"

namespace firesteel::detail {

bool is_labelled_total(const CsvRecord& row) {
  const auto cell = std::ranges::find_if_not(row.cells, &std::string_view::empty, &CsvCell::text);
  if (cell == row.cells.end() || cell->text.size() > 12 || cell->text[0] < 'A') return false;
  constexpr auto kWords = std::to_array<std::string_view>(
      {"total", "totals", "grand total", "subtotal", "sum", "average", "mean"});
  std::string word = lower_case(cell->text);
  if (word.ends_with(':')) word.pop_back();
  return std::ranges::count(kWords, word) > 0;
}

bool ends_in_sums(std::span<const ColumnSum> columns) {
  constexpr int64_t kTermsBeyondChance = 6;
  int64_t terms = 0;
  for (const ColumnSum& column : columns) {
    if (column.last == 0) continue;
    if (!(std::abs(column.sum / column.last - 2) < 1e-9) || column.nonzero < 3) return false;
    terms += column.nonzero - 1;
  }
  return terms >= kTermsBeyondChance;
}

void refuse_footer(const CsvRecord& row, std::string_view text, std::string_view what) {
  const std::string_view footer =
      text.substr(row.offset, text.find_last_not_of(" \t\n") + 1 - row.offset);
  refuse("line ", row.line, " is ", what,
         "; pass .skip_last_lines = ", std::ranges::count(footer, '\n') + 1,
         " to leave it out, or 0 if it is data");
}

}  // namespace firesteel::detail
