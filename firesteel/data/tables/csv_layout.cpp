#include "firesteel/data/tables/csv_layout.h"

#include <algorithm>
#include <span>

#include "firesteel/core/input_file.h"
#include "firesteel/data/tables/csv_numbers.h"

namespace firesteel::detail {
namespace {

using Records = std::span<const CsvRecord>;

// The first records of a file, from which its layout is judged.
struct CsvSample {
  CsvSample(std::string_view text, char mark, size_t offset, int64_t line) : delimiter(mark) {
    constexpr size_t kRecords = 100;
    constexpr size_t kCells = 1'000'000;
    CsvRecords reader(text, mark, offset, line);
    std::map<size_t, size_t> counts;
    try {
      CsvRecord record;
      for (size_t cells = 0; records.size() < kRecords && cells < kCells && reader.next(record);) {
        cells += record.cells.size();
        records.push_back(record);
      }
    } catch (const Error& error) {
      failure = error.what();
    }
    for (const CsvRecord& record : records) {
      // A tie goes to the later rows, since titles come first.
      if (const size_t count = ++counts[record.cells.size()]; count >= agreeing) {
        agreeing = count;
        cells_in_row = record.cells.size();
      }
    }
  }

  char delimiter;
  std::vector<CsvRecord> records;
  std::string failure;
  size_t cells_in_row = 0;  // The commonest number.
  size_t agreeing = 0;      // The records that have it.
};

// Commas come last: where another delimiter fits as well, they are decimal marks.
CsvSample choose_delimiter(std::string_view text, size_t offset, int64_t line) {
  std::optional<CsvSample> best;
  const auto merit = [](const CsvSample& sample) {
    return sample.cells_in_row > 1 ? sample.agreeing : 0;
  };
  for (const char delimiter : {'\t', ';', '|', ','}) {
    CsvSample sample(text, delimiter, offset, line);
    if (!best || merit(sample) > merit(*best) || merit(*best) == 0) best = std::move(sample);
  }
  return std::move(*best);
}

bool is_text_cell(const std::string& cell) {
  return !is_missing_cell(cell) && !is_number_cell(cell);
}

bool has_number(const CsvRecord& record) {
  return std::ranges::any_of(record.cells, is_number_cell);
}

size_t filled_cells(const CsvRecord& record) {
  return record.cells.size() - std::ranges::count(record.cells, std::string());
}

// Which columns hold more numbers than text.
std::vector<bool> numeric_columns(Records records) {
  std::vector<int> balance;
  for (const CsvRecord& record : records) {
    if (!has_number(record)) continue;
    balance.resize(std::max(balance.size(), record.used()));
    for (size_t i = 0; i < record.used(); ++i) {
      if (!is_missing_cell(record.cells[i])) balance[i] += is_number_cell(record.cells[i]) ? 1 : -1;
    }
  }
  std::vector<bool> numeric(balance.size());
  for (size_t i = 0; i < numeric.size(); ++i) numeric[i] = balance[i] > 0;
  return numeric;
}

class HeaderSearch {
 public:
  HeaderSearch(const CsvSample& sample, const CsvOptions& options)
      : sample_(sample), options_(options), rest_(sample.records) {
    const Records later = rest_.subspan(rest_.size() / 2);
    numeric_ = numeric_columns(later);
    for (const CsvRecord& record : later) {
      if (record.cells.size() == sample.cells_in_row)
        width_ = std::max(width_, filled_cells(record));
    }
    if (!options.skip_lines) skip_titles();
    has_header_ = options.header ? *options.header : looks_like_header(rest_[0]);
    if (has_header_ && !options.skip_lines) refuse_second_header();
    if (!has_header_ && !options.header) refuse_lost_header();
  }

  bool has_header() const { return has_header_; }
  /// From the header, or from the first row if there is none.
  Records table() const { return rest_; }

 private:
  const std::string* text_among_numbers(const CsvRecord& record) const {
    for (size_t i = 0; i < std::min(record.cells.size(), numeric_.size()); ++i) {
      if (numeric_[i] && is_text_cell(record.cells[i])) return &record.cells[i];
    }
    return nullptr;
  }

  // A header may lack the name of an index in its first column, or follow a line of full width if
  // an empty row parts them.
  bool is_title(Records records) const {
    const CsvRecord& record = records[0];
    const bool text = std::ranges::any_of(record.cells, is_text_cell);
    if (!text || records.size() == 1) return false;
    const bool is_row = record.cells.size() == sample_.cells_in_row && has_number(record) &&
                        text_among_numbers(record) == nullptr;
    if (is_row)
      return std::ranges::any_of(records.subspan(1), [&](const CsvRecord& later) {
        return later.after_gap && !has_number(later) && filled_cells(later) >= width_;
      });
    if (record.used() < width_ || (filled_cells(record) == 1 && width_ > 2)) return true;
    return (records[1].after_gap || record.cells[0].starts_with('#')) && !has_number(records[1]) &&
           !numeric_.empty();
  }

  void skip_titles() {
    while (is_title(rest_)) {
      last_title_ = rest_.data();
      rest_ = rest_.subspan(1);
    }
  }

  bool names_wanted_columns(const CsvRecord& record) const {
    const auto named = [&](const std::string& name) {
      return is_text_cell(name) && std::ranges::count(record.cells, name) > 0;
    };
    return std::ranges::any_of(options_.columns, named) ||
           std::ranges::any_of(options_.categorical, named);
  }

  bool looks_like_header(const CsvRecord& record) const {
    if (names_wanted_columns(record)) return true;
    if (!has_number(record)) return std::ranges::any_of(record.cells, is_text_cell);
    if (const std::string* text = text_among_numbers(record)) {
      refuse("line ", record.line, " has both numbers and ", in_quotes(*text),
             "; pass .header =", " true if it is the header, or .skip_lines if it is a title");
    }
    return false;
  }

  void refuse_second_header() const {
    if (rest_.size() < 2 || has_number(rest_[1])) return;
    if (text_among_numbers(rest_[1]) == nullptr || !options_.categorical.empty()) return;
    refuse("expected numbers on line ", rest_[1].line, ", got ",
           in_quotes(*text_among_numbers(rest_[1])),
           "; if that is the header, pass .skip_lines = ", rest_[1].line - 1);
  }

  // What was taken for a title may be a header that is too short, as over decimal commas.
  void refuse_lost_header() const {
    if (last_title_ == nullptr || last_title_->cells[0].starts_with('#')) return;
    refuse("line ", last_title_->line, " has ", last_title_->used(), " of the ", width_,
           " names that line ", rest_[0].line, " needs; pass .header = false if it is a title",
           sample_.delimiter == ',' ? ", or .delimiter = ';' if the commas are decimal marks" : "");
  }

  const CsvSample& sample_;
  const CsvOptions& options_;
  Records rest_;
  std::vector<bool> numeric_;
  size_t width_ = 0;
  const CsvRecord* last_title_ = nullptr;
  bool has_header_ = false;
};

// A column with no name goes by its position.
std::vector<std::string> column_names(Records table, bool has_header) {
  const CsvRecord& first = table[0];
  std::vector<std::string> names = first.cells;
  if (has_header && names[0].starts_with("# ")) names[0].erase(0, 2);  // From numpy.savetxt.
  for (size_t i = 0; i < names.size(); ++i) {
    if (has_header && !names[i].empty()) continue;
    const bool in_use = std::ranges::any_of(table, [i](const CsvRecord& record) {
      return i < record.cells.size() && !record.cells[i].empty();
    });
    names[i] = in_use ? std::to_string(i) : "";
  }
  while (names.back().empty()) names.pop_back();
  return names;
}

}  // namespace

CsvLayout find_csv_layout(std::string_view text, const CsvOptions& options) {
  std::optional<char> delimiter = options.delimiter;
  int64_t skipped = options.skip_lines.value_or(0);
  if (text.size() > 5 && text.starts_with("sep=") && text[5] == '\n') {  // Excel's hint.
    delimiter = delimiter.value_or(text[4]);
    skipped = std::max<int64_t>(skipped, 1);
  }
  size_t offset = 0;
  int64_t line = 1;
  for (; line <= skipped && offset < text.size(); ++line) {
    offset = std::min(text.find('\n', offset), text.size() - 1) + 1;
  }
  const CsvSample sample =
      delimiter ? CsvSample(text, *delimiter, offset, line) : choose_delimiter(text, offset, line);
  if (!sample.failure.empty()) refuse(sample.failure);
  if (sample.records.empty()) refuse("it has no rows");

  const HeaderSearch search(sample, options);
  const Records table = search.table();
  CsvLayout layout{sample.delimiter, column_names(table, search.has_header()),
                   CsvRecords(text, sample.delimiter, table[0].offset, table[0].line)};
  if (CsvRecord header; search.has_header()) layout.rows.next(header);
  return layout;
}

}  // namespace firesteel::detail
