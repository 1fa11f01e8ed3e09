#include "firesteel/formats/tables/csv_layout.h"

#include <algorithm>

#include "firesteel/formats/tables/column_index.h"
#include "firesteel/formats/tables/csv_header.h"
#include "firesteel/formats/tables/csv_numbers.h"
#include "firesteel/io/input_file.h"
#include "firesteel/io/text_encoding.h"

namespace firesteel::detail {
namespace {

CsvPlace after_lines(std::string_view text, int64_t count) {
  CsvPlace place;
  for (; place.line <= count && place.offset < text.size(); ++place.line) {
    place.offset = std::min(text.find('\n', place.offset), text.size() - 1) + 1;
  }
  return place;
}

// Blank lines at the very end are not counted.
std::string_view without_last_lines(std::string_view text, int64_t count) {
  if (count > 0) text = text.substr(0, text.find_last_not_of(" \t\n") + 1);
  for (; count > 0 && !text.empty(); --count) {
    text.remove_suffix(1);
    text = text.substr(0, text.rfind('\n') + 1);
  }
  return text;
}

// The delimiter that a first line such as sep=; gives to Excel.
std::optional<char> hinted_delimiter(std::string_view text) {
  std::string_view line = text.substr(0, text.find('\n'));
  if (line.size() == 7 && line.front() == '"' && line.back() == '"') line = line.substr(1, 5);
  if (line.size() != 5 || !line.starts_with("sep=") || line[4] == '"') return {};
  return line[4];
}

WantedNames wanted_names(const CsvOptions& options) {
  WantedNames wanted;
  for (const std::string& name : options.columns) wanted.insert(composed(name));
  for (const std::string& name : options.categorical) wanted.insert(composed(name));
  for (const auto& [name, labels] : options.categories) wanted.insert(composed(name));
  wanted.erase("");
  return wanted;
}

std::vector<CsvColumn> columns_under(const CsvHeader& header, size_t cells_in_row) {
  std::vector<CsvColumn> columns(header.record != nullptr ? header.names.size() : cells_in_row);
  std::unordered_set<std::string> taken;
  for (size_t i = 0; i < header.names.size(); ++i) {
    columns[i] = {.name = header.names[i].label(), .named = !header.names[i].text.empty()};
    taken.insert(columns[i].name);
  }
  for (size_t i = 0; i < columns.size(); ++i) {
    if (columns[i].named) continue;
    const std::string position = std::to_string(i);
    columns[i].name = taken.contains(position) ? "unnamed " + position : position;
  }
  return columns;
}

void apply_column_options(CsvLayout& layout, const CsvOptions& options) {
  std::vector<std::string> names;
  names.reserve(layout.columns.size());
  for (const CsvColumn& column : layout.columns) names.push_back(column.name);
  const ColumnIndex index(names);
  const std::string advice =
      layout.header ? concat("; line ", layout.header->line, " was taken for the header, and",
                             " .skip_lines or .header changes that")
                    : "; no header was found, and .header = true takes the first line for it";
  for (const std::string& name : options.columns) {
    layout.chosen.push_back(index.position_of(name, advice));
    layout.width = std::max(layout.width, layout.chosen.back() + 1);
  }
  const auto set_labels = [&](size_t position, const std::vector<std::string>* labels) {
    layout.columns[position].categorical = true;
    layout.columns[position].labels = labels;
    layout.shape.set_labels(position);
  };
  for (const std::string& name : options.categorical) {
    set_labels(index.position_of(name, advice), nullptr);
  }
  for (const auto& [name, labels] : options.categories) {
    set_labels(index.position_of(name, "; erase it from .categories if this file lacks it"),
               &labels);
  }
}

// A column with only such cells as $3 or 12 kg is not one of labels.
void find_label_columns(CsvLayout& layout, const CsvSample& sample, const CsvOptions& options) {
  std::vector<bool> has_word(layout.columns.size());
  std::vector<bool> has_number(layout.columns.size());
  for (const SampledRecord& record : sample.records) {
    if (record.offset < layout.rows.offset || layout.shape.is_comment(record)) continue;
    for (size_t i = 0; i < std::min(record.cells.size(), has_word.size()); ++i) {
      const CsvCell& cell = record.cells[i];
      if (is_number_cell(cell.text)) has_number[i] = true;
      if (is_text_cell(cell, options) && !is_spoilt_number(cell.text)) has_word[i] = true;
    }
  }
  for (size_t i = 0; i < has_word.size(); ++i) {
    if (has_word[i] && !has_number[i]) layout.columns[i].categorical = true;
  }
}

// The line of dashes that Markdown, databases and people put under a header.
bool is_rule(const SampledRecord& record, const CsvLayout& layout) {
  const bool has_markdowns_edge = layout.delimiter == '|' && record.cells[0].text.empty() &&
                                  layout.header->cells[0].text.empty() &&
                                  record.cells.back().text.empty();
  const auto is_dashes = [&](const CsvCell& cell) {
    return cell.text.empty() || (!cell.quoted && (cell.text.size() > 1 || has_markdowns_edge) &&
                                 cell.text.find_first_not_of("-=:+") == cell.text.npos);
  };
  return std::ranges::all_of(record.cells, is_dashes) &&
         (has_markdowns_edge || !layout.shape.could_be_row(record));
}

// Passes over a rule under the header, and refuses a row of units there.
void check_line_under_header(const SampledRecord& record, CsvLayout& layout,
                             const CsvOptions& options) {
  if (record.numbers > 0 || layout.shape.is_comment(record)) return;
  if (is_rule(record, layout)) {
    layout.rows = record.next;
    return;
  }
  const auto dashes = std::ranges::count(record.cells, "-", &CsvCell::text);
  if (dashes > 0 && std::cmp_equal(dashes, record.filled) && layout.shape.has_numbers() &&
      options.missing_marks.empty()) {
    if (!options.keep_empty_rows) {
      refuse("line ", record.line, " has only dashes, so it may be a row of units or of missing",
             " values; pass .keep_empty_rows = false to leave it out, or true with .missing");
    }
    if (!*options.keep_empty_rows) layout.rows = record.next;
  }
  const CsvCell* text = layout.shape.text_among_numbers(record);
  const bool repeats =
      std::ranges::equal(record.cells, layout.header->cells, {}, &CsvCell::text, &CsvCell::text);
  const bool words = std::ranges::any_of(record.cells, [&](const CsvCell& cell) {
    return is_text_cell(cell, options) && !is_spoilt_number(cell.text);
  });
  if (text != nullptr && words && !repeats && record.texts + dashes == record.filled) {
    refuse("expected numbers on line ", record.line, ", got ", in_quotes(text->text),
           "; remove it if it is a row of units, or pass .skip_lines = ", record.line - 1,
           " if it is the header");
  }
}

}  // namespace

CsvLayout find_csv_layout(std::string_view text, const CsvOptions& options) {
  text = without_last_lines(text, options.skip_last_lines.value_or(0));
  const std::optional<char> hint = hinted_delimiter(text);
  const CsvPlace start =
      after_lines(text, std::max<int64_t>(options.skip_lines.value_or(0), hint ? 1 : 0));
  const WantedNames wanted = wanted_names(options);
  const CsvSample sample =
      CsvSample::of(text, start, options.delimiter ? options.delimiter : hint, options, wanted);

  RowShape shape(sample, options);
  if (options.header == false) {
    // Names are positions then, so the columns of labels are known before the first row is.
    for (size_t i = 0; i < sample.cells_in_row; ++i) {
      if (wanted.contains(std::to_string(i))) shape.set_labels(i);
    }
  }
  const CsvHeader header = find_header(sample, start, shape, options, wanted);
  CsvLayout layout{.text = text,
                   .delimiter = sample.delimiter,
                   .shape = RowShape(sample, options),
                   .rows = header.rows,
                   .columns = columns_under(header, sample.cells_in_row),
                   .width = shape.width()};
  if (header.record != nullptr) layout.header = *header.record;
  for (size_t i = layout.width; i < layout.columns.size(); ++i) {
    if (layout.columns[i].named) layout.width = i + 1;
  }
  apply_column_options(layout, options);
  if (header.record != nullptr && header.record != &sample.records.back()) {
    check_line_under_header(header.record[1], layout, options);
  }
  if (options.find_categorical) find_label_columns(layout, sample, options);
  return layout;
}

}  // namespace firesteel::detail
