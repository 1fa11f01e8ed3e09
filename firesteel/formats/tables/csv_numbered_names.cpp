#include "firesteel/formats/tables/csv_numbered_names.h"

#include <algorithm>

#include "firesteel/formats/tables/csv_numbers.h"
#include "firesteel/io/number_text.h"

namespace firesteel::detail {
namespace {

using RecordsBelow = std::span<const SampledRecord>;

std::vector<int64_t> integers_in(const SampledRecord& record) {
  std::vector<int64_t> integers;
  for (const CsvCell& cell : record.cells) {
    if (const auto value = parse_number<int64_t>(cell.text)) integers.push_back(*value);
  }
  return integers;
}

bool is_year(int64_t number) { return number >= 1800 && number <= 2200; }

bool are_years_in_order(const std::vector<int64_t>& run, RecordsBelow below) {
  const auto is_all_years = [](const SampledRecord& row) {
    return std::cmp_equal(std::ranges::count_if(integers_in(row), is_year), row.numbers);
  };
  return std::ranges::all_of(run, is_year) && !std::ranges::all_of(below, is_all_years) &&
         (std::ranges::adjacent_find(run, std::greater_equal()) == run.end() ||
          std::ranges::adjacent_find(run, std::less_equal()) == run.end());
}

// Positions rise with gaps where columns were dropped, and begin again where tables were joined.
bool may_be_positions(const std::vector<int64_t>& run) {
  const auto is_position = [&](int64_t at) { return at >= 0 && at < 4 * std::ssize(run); };
  const auto breaks_order = [](int64_t left, int64_t right) { return right <= left && right != 0; };
  return run[0] < run[1] && std::ranges::all_of(run, is_position) &&
         std::ranges::adjacent_find(run, breaks_order) == run.end();
}

// pandas numbers the rows under an empty name, and writes every number of a float column with a
// point.
bool stands_out(const SampledRecord& record, RecordsBelow below) {
  if (record.cells[0].text.empty() && below.size() > 1 && below[0].cells[0].text == "0" &&
      below[1].cells[0].text == "1") {
    return true;
  }
  int64_t float_columns = 0;
  for (size_t i = 0; i < record.cells.size(); ++i) {
    const auto is_float = [i](const SampledRecord& row) {
      return i < row.cells.size() && row.cells[i].text.find('.') != std::string_view::npos &&
             is_number_cell(row.cells[i].text);
    };
    float_columns +=
        parse_number<int64_t>(record.cells[i].text) && std::ranges::all_of(below, is_float) ? 1 : 0;
  }
  return below.size() > 1 && float_columns > 1;
}

}  // namespace

bool counts_like_names(const SampledRecord& record, const CsvSample& sample) {
  const std::vector<int64_t> run = integers_in(record);
  if (run.empty() || run.size() != record.numbers) return false;
  if (run.size() == 1) return run[0] == 0 && record.filled == 1 && record.used() <= 2;
  bool counts_up = run[0] == 0 || is_year(run[0]);
  for (int64_t i = 1; counts_up && i < std::ssize(run); ++i) counts_up = run[i] == run[0] + i;
  const RecordsBelow below =
      RecordsBelow(sample.records).subspan(&record - sample.records.data() + 1);
  return counts_up || are_years_in_order(run, below) ||
         (may_be_positions(run) && stands_out(record, below));
}

}  // namespace firesteel::detail
