#include "firesteel/formats/tables/csv_decimal.h"

#include <algorithm>

#include "firesteel/formats/tables/csv_numbers.h"
#include "firesteel/io/input_file.h"

namespace firesteel::detail {
namespace {

// Whether the only mark of a number, at `position`, has 1 to 3 digits before it and 3 after.
bool may_set_off_thousands(std::string_view cell, size_t position) {
  const auto digit = [](char c) { return c >= '0' && c <= '9'; };
  if (position + 4 != cell.size() || !std::ranges::all_of(cell.substr(position + 1), digit)) {
    return false;
  }
  const size_t first = std::ranges::find_if(cell, digit) - cell.begin();
  return first < position && position - first <= 3 && cell[first] != '0';
}

}  // namespace

std::string cell_place(int64_t line, const std::string& column) {
  return concat("line ", line, ", column ", in_quotes(column));
}

void DecimalSurvey::note_marks(std::string_view cell, int64_t line, const std::string& column) {
  const auto is_mark = [](char c) { return c == '.' || c == ','; };
  const size_t position = std::ranges::find_if(cell, is_mark) - cell.begin();
  if (position == cell.size()) return;
  Cells* kind = nullptr;
  if (std::ranges::count_if(cell.substr(position + 1), is_mark) == 0) {
    Mark& mark = cell[position] == '.' ? point_ : comma_;
    kind = may_set_off_thousands(cell, position) ? &mark.either : &mark.decimal;
  } else {
    const bool point = number_in_cell(cell, '.').has_value();
    if (!point && !number_in_cell(cell, ',')) return;
    (point ? comma_ : point_).groups = true;
    kind = &(point ? point_ : comma_).decimal;
  }
  if (kind->count == 0) {
    if (!is_number_cell(cell)) return;
    kind->first = concat(cell_place(line, column), " has ", in_quotes(cell));
  }
  ++kind->count;
}

char DecimalSurvey::choose() const {
  if (point_.decimal.count > 0 && comma_.decimal.count > 0) {
    refuse("it mixes decimal marks: ", point_.decimal.first, ", and ", comma_.decimal.first);
  }
  const auto refuse_either = [](const Mark& mark) {
    refuse(mark.either.first, ", whose mark may be a decimal one or set off thousands; pass",
           " .decimal = '.' or ','");
  };
  const bool comma = comma_.decimal.count > 0;
  const Mark& decimal = comma ? comma_ : point_;
  const Mark& other = comma ? point_ : comma_;
  // Only a file with semicolons is likely to mean a thousand by 1.234.
  if (decimal.decimal.count == 0 && delimiter_ == ';' && point_.either.count > 0) {
    refuse_either(point_);
  }
  // A few mistyped marks must not multiply all other cells by a thousand.
  const bool usual = decimal.decimal.count > 0 && delimiter_ == (comma ? ';' : ',');
  const bool outnumbered = other.either.count >= std::max<int64_t>(decimal.decimal.count, 1);
  if (!usual && !other.groups && outnumbered) refuse_either(other);
  return comma ? ',' : '.';
}

}  // namespace firesteel::detail
