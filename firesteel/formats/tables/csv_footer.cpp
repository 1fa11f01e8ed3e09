#include "firesteel/formats/tables/csv_footer.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "firesteel/core/text.h"
#include "firesteel/formats/tables/csv_numbers.h"
#include "firesteel/io/input_file.h"

namespace firesteel::detail {

void TotalsSearch::note(const CsvRecord& row) {
  ++rows_;
  const auto cell = std::ranges::find_if_not(row.cells, &std::string_view::empty, &CsvCell::text);
  const bool may_be_word = cell != row.cells.end() && cell->text.size() <= 12 &&
                           static_cast<unsigned char>(cell->text[0]) >= 'A';
  constexpr auto kWords = std::to_array<std::string_view>(
      {"total", "totals", "grand total", "subtotal", "sum", "average", "mean", "summe", "gesamt",
       "somme", "totale", "totaal", "Итого", "合计", "合計", "합계"});
  constexpr auto kWordsBelow = std::to_array<std::string_view>(
      {"min", "max", "minimum", "maximum", "median", "count", "std", "sd", "stdev"});
  std::string word = may_be_word ? lower_case(cell->text) : "";
  if (word.ends_with(':')) word.pop_back();
  const bool is_total = may_be_word && std::ranges::count(kWords, word) > 0;
  if (!is_total && words_.empty()) return;
  if (std::ranges::none_of(row.cells, is_number_cell, &CsvCell::text)) return;
  if (!is_total) {
    if (std::ranges::count(kWordsBelow, word) == 0) last_plain_row_ = rows_;
    return;
  }
  Word& seen = words_[word];
  seen = {.count = seen.count + 1, .row = rows_, .place = row};
}

std::optional<CsvPlace> TotalsSearch::found() const {
  std::optional<CsvPlace> first;
  for (const auto& [text, word] : words_) {
    if (word.count > 1 || word.row == 1 || word.row + 3 <= rows_ || word.row < last_plain_row_)
      continue;
    if (!first || word.place.line < first->line) first = word.place;
  }
  return first;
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

void refuse_footer(CsvPlace row, std::string_view text, std::string_view what) {
  const std::string_view footer =
      text.substr(row.offset, text.find_last_not_of(" \t\n") + 1 - row.offset);
  refuse("line ", row.line, " looks like ", what,
         "; pass .skip_last_lines = ", std::ranges::count(footer, '\n') + 1,
         " to leave it out, or 0 if it is data");
}

}  // namespace firesteel::detail
