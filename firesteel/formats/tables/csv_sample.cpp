#include "firesteel/formats/tables/csv_sample.h"

#include <algorithm>

#include "firesteel/formats/tables/csv_numbers.h"
#include "firesteel/io/input_file.h"

namespace firesteel::detail {
namespace {

void count_kinds(SampledRecord& record, const CsvOptions& options) {
  for (const CsvCell& cell : record.cells) {
    record.filled += cell.text.empty() ? 0 : 1;
    if (is_missing_number(cell.text, options.missing_marks)) continue;
    ++(is_number_cell(cell.text) ? record.numbers : record.texts);
  }
}

CsvSample split_sample(std::string_view text, CsvPlace start, char delimiter,
                       const CsvOptions& options) {
  constexpr size_t kRecords = 200;
  constexpr size_t kRecordsWithComments = 10'000;
  constexpr size_t kCells = 100'000;
  constexpr size_t kRecordsOfAnyWidth = 8;
  CsvSample sample{.delimiter = delimiter};
  CsvRecords reader(text, delimiter, start);
  size_t cells = 0;
  size_t unmarked = 0;
  const auto enough = [&] {
    return unmarked == kRecords || sample.records.size() == kRecordsWithComments ||
           (cells > kCells && sample.records.size() >= kRecordsOfAnyWidth);
  };
  try {
    for (SampledRecord record; !enough() && reader.next(record);) {
      if (record.blank()) {
        record.after_gap = true;
        continue;
      }
      record.next = reader.place();
      count_kinds(record, options);
      cells += record.cells.size();
      unmarked += record.marked() ? 0 : 1;
      sample.records.push_back(std::exchange(record, {}));
    }
  } catch (const Error& error) {
    sample.failure = error.what();
  }
  std::map<size_t, size_t> counts;
  for (const SampledRecord& record : sample.records) {
    // A comment may have any number of cells, but a row that starts like one has numbers too.
    if (record.marked() && unmarked > 0 && (delimiter == ' ' || record.numbers == 0)) continue;
    // A tie goes to the later rows, since titles come first.
    if (const size_t count = ++counts[record.cells.size()]; count >= sample.agreeing) {
      sample.agreeing = count;
      sample.cells_in_row = record.cells.size();
    }
  }
  return sample;
}

bool has_numbers(const CsvSample& sample) {
  return std::ranges::any_of(sample.body(), [](auto* record) { return record->numbers > 0; });
}

bool has_only_numbers(const CsvSample& sample) {
  return has_numbers(sample) &&
         std::ranges::all_of(sample.body(), [](auto* record) { return record->texts == 0; });
}

// How many records the delimiter splits alike.
size_t merit_of(const CsvSample& sample) {
  if (sample.cells_in_row < 2) return 0;
  const auto body = sample.body();
  // In "1,\t2" the tab only follows the delimiter.
  const auto follows_comma = [](const SampledRecord* record) {
    return !record->cells[0].quoted && record->cells[0].text.ends_with(',');
  };
  if (sample.delimiter == '\t' && std::ranges::all_of(body, follows_comma)) return 0;
  // A mark at the end of some lines is part of their only cell.
  const bool parts_cells =
      std::ranges::any_of(body, [](auto* record) { return record->used() > 1; });
  return parts_cells || sample.records[0].cells.size() > 1 ? sample.agreeing : 0;
}

// Commas come last: where another delimiter fits as well, they are decimal marks.
CsvSample split_at_best_mark(std::string_view text, CsvPlace start, const CsvOptions& options) {
  CsvSample best;
  for (const char delimiter : {'\t', ';', '|', ','}) {
    if (delimiter == ',' && options.decimal == ',' && merit_of(best) == 0) {
      // One column of numbers with decimal commas.
      if (CsvSample whole = split_sample(text, start, ';', options); has_only_numbers(whole)) {
        return whole;
      }
    }
    CsvSample sample = split_sample(text, start, delimiter, options);
    const bool finds_numbers = has_numbers(sample) && !has_numbers(best);
    if (merit_of(best) == 0 || merit_of(sample) + (finds_numbers ? 1 : 0) > merit_of(best)) {
      best = std::move(sample);
    }
  }
  return best;
}

// Spaces also stand inside labels, and between thousands.
bool spaces_fit_better(const CsvSample& spaced, const CsvSample& marked, const CsvOptions& options,
                       const WantedNames& wanted) {
  if (merit_of(spaced) == 0 && merit_of(marked) == 0) {
    // With no header to show that there is one column, 7 250 may be a row that is too long.
    return !spaced.records.empty() && spaced.records[0].texts == 0 && options.header != true &&
           std::ranges::any_of(spaced.records, [](const SampledRecord& record) {
             return record.numbers > 1 && record.texts == 0;
           });
  }
  if (merit_of(spaced) < merit_of(marked)) return false;
  const SampledRecord& row = *spaced.body().back();
  const auto refuse_both = [&](std::string_view other) {
    refuse("the spaces in line ", row.line, " may part its cells or be inside them; pass",
           " .delimiter = ' ' or ", other);
  };
  if (merit_of(marked) > 0) {
    if (!has_only_numbers(spaced)) return false;
    if (merit_of(spaced) > merit_of(marked) || !has_only_numbers(marked)) return true;
    if (marked.delimiter == ',') refuse_both("','");
    return false;
  }
  const auto names_a_column = [&](const SampledRecord& record) {
    return record.texts > 0 && wanted.contains(record.cells[0].label());
  };
  const bool quoted = row.cells[0].quoted;
  if (!quoted && std::ranges::any_of(marked.records, names_a_column)) return false;
  if (quoted || has_only_numbers(spaced)) return true;
  if (wanted != WantedNames{"0"}) return has_numbers(spaced) || wanted.size() > 1;
  if (has_numbers(spaced) && options.header != true) refuse_both("',' for one column");
  return false;
}

// Lines of bare digits and commas are columns, unless a zero in front gives away 5,000 or 1,05.
void refuse_commas_inside_numbers(const CsvSample& sample) {
  const auto is_digits = [](const CsvCell& cell) {
    return !cell.quoted && !cell.text.empty() &&
           cell.text.find_first_not_of("-0123456789") == std::string_view::npos;
  };
  const SampledRecord* padded = nullptr;
  for (const SampledRecord& record : sample.records) {
    if (!std::ranges::all_of(record.cells, is_digits)) return;
    for (const CsvCell& cell : std::span(record.cells).subspan(1)) {
      if (record.cells.size() > 2 && cell.text.size() != 3) return;
      if (cell.text.size() > 1 && cell.text[0] == '0') padded = &record;
    }
  }
  if (padded != nullptr) {
    refuse("the commas in line ", padded->line, " may part its cells or be inside one number; pass",
           " .delimiter = ',' or, for one column, ';'");
  }
}

}  // namespace

CsvSample CsvSample::of(std::string_view text, CsvPlace start, std::optional<char> delimiter,
                        const CsvOptions& options, const WantedNames& wanted) {
  CsvSample sample = delimiter ? split_sample(text, start, *delimiter, options)
                               : split_at_best_mark(text, start, options);
  for (const SampledRecord& record : sample.records) refuse_fence(record);
  if (!delimiter) {
    CsvSample spaced = split_sample(text, start, ' ', options);
    if (spaces_fit_better(spaced, sample, options, wanted)) sample = std::move(spaced);
    if (sample.delimiter == ',') refuse_commas_inside_numbers(sample);
  }
  if (!sample.failure.empty()) refuse(sample.failure);
  if (sample.records.empty()) refuse("it has no rows");
  return sample;
}

std::vector<const SampledRecord*> CsvSample::body() const {
  std::vector<const SampledRecord*> rows;
  for (const SampledRecord& record : records) {
    const bool like_row = delimiter != ' ' && record.numbers > 0;
    if (!record.marked() || like_row) rows.push_back(&record);
  }
  if (rows.empty() && !records.empty()) rows.push_back(&records.back());
  rows.erase(rows.begin(), rows.begin() + std::ssize(rows) / 2);
  return rows;
}

bool is_text_cell(const CsvCell& cell, const CsvOptions& options) {
  return !is_missing_number(cell.text, options.missing_marks) && !is_number_cell(cell.text);
}

void refuse_fence(const CsvRecord& record) {
  const CsvCell& cell = record.cells[0];
  if (record.cells.size() == 1 && !cell.quoted &&
      (cell.text.starts_with("```") || cell.text.starts_with("~~~"))) {
    refuse("line ", record.line, " is a Markdown code fence; remove both fences, or leave them out",
           " with .skip_lines and .skip_last_lines");
  }
}

}  // namespace firesteel::detail
