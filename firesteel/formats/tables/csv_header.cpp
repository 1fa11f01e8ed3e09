#include "firesteel/formats/tables/csv_header.h"

#include <algorithm>

#include "firesteel/formats/tables/csv_numbered_names.h"
#include "firesteel/formats/tables/csv_numbers.h"
#include "firesteel/io/input_file.h"
#include "firesteel/io/number_text.h"

namespace firesteel::detail {
namespace {

// As in "# Source: our survey".
bool is_key_and_value(const SampledRecord& record) {
  return std::ranges::any_of(record.cells, [](const CsvCell& cell) {
    return cell.text.ends_with(':') || cell.text.find(": ") != std::string_view::npos;
  });
}

class HeaderSearch {
 public:
  HeaderSearch(const CsvSample& sample, CsvPlace start, const RowShape& shape,
               const CsvOptions& options, const WantedNames& wanted)
      : sample_(sample),
        start_(start),
        shape_(shape),
        options_(options),
        wanted_(wanted),
        begin_(sample.records.data()),
        end_(begin_ + sample.records.size()),
        has_numbers_(shape.has_numbers()) {}

  CsvHeader find() const {
    if (options_.header == false) return {.rows = below_titles()};
    if (const Record* header = evident_header()) return headed_by(*header);
    const Record* first =
        std::find_if_not(begin_, end_, [&](const Record& line) { return shape_.is_comment(line); });
    if (first == end_) refuse("it has comments and no rows");
    if (heads_named_rows(*first)) {
      CsvHeader header = headed_by(*first);
      header.names.insert(header.names.begin(), CsvCell{});
      return header;
    }
    if (options_.header || is_wanted(*first)) {
      check_declared_header(*first);
      return headed_by(*first);
    }
    check_first_row(*first);
    return {.rows = start_};
  }

 private:
  using Record = SampledRecord;

  // NumPy starts a header with "# ", which is no part of a name unless the options have it so.
  std::vector<CsvCell> names_in(const Record& record) const {
    std::vector<CsvCell> names = record.cells;
    if (!record.marked() || wanted_.contains(names[0].label())) return names;
    std::string_view& first = names[0].text;
    if (first != "#") {
      first.remove_prefix(first.find_first_not_of(' ', 1));
    } else if (sample_.delimiter == ' ' && shape_.is_comment(record) &&
               names.size() != shape_.width()) {
      names.erase(names.begin());
    }
    return names;
  }

  CsvHeader headed_by(const Record& record) const {
    return {&record, names_in(record), record.next};
  }

  // How many of its cells the options mention. A name such as "2" may be a position instead.
  int64_t wanted_in(const Record& record) const {
    if (wanted_.empty()) return 0;
    return std::ranges::count_if(names_in(record), [&](const CsvCell& cell) {
      const auto position = parse_number<int64_t>(cell.text);
      return !(position && std::cmp_less(*position, sample_.cells_in_row)) &&
             wanted_.contains(cell.label());
    });
  }

  bool is_wanted(const Record& record) const { return wanted_in(record) > 0; }

  // Whether the record shows by itself that it is a header.
  bool heads(const Record& record) const {
    if (record.used() < shape_.width() || (record.filled == 1 && shape_.filled() > 2)) return false;
    if (shape_.is_comment(record)) {
      const size_t names = sample_.delimiter == ' ' ? names_in(record).size() : record.used();
      if (names < shape_.width() || names > sample_.cells_in_row) return false;
      if (sample_.delimiter == ' ' && names == record.cells.size() && !is_wanted(record)) {
        return false;
      }
    }
    if (is_wanted(record)) return true;
    if (record.marked() && is_key_and_value(record)) return false;
    const CsvCell* text = shape_.text_among_numbers(record);
    if (record.numbers > 0) {
      return options_.header && record.after_gap &&
             (text != nullptr || counts_like_names(record, sample_));
    }
    if (!has_numbers_) return record.texts > 0;
    return text != nullptr && std::ranges::any_of(record.cells, [&](const CsvCell& cell) {
             return is_text_cell(cell, options_) && !is_spoilt_number(cell.text);
           });
  }

  // A line with numbers needs more to be a title: text, and a gap if it also looks like a row.
  bool may_be_title(const Record& record, bool gap_below) const {
    if (shape_.is_comment(record)) return true;
    if (options_.skip_lines) return false;
    if (record.numbers == 0) return record.texts > 0 || !shape_.could_be_row(record) || gap_below;
    const bool full = record.filled >= shape_.filled() && record.used() == shape_.width();
    const bool row = shape_.could_be_row(record);
    return record.texts > 0 && (gap_below ? !(full && row) : !full && !row);
  }

  const Record* next_head(const Record* from) const {
    return std::find_if(from, end_, [&](const Record& record) { return heads(record); });
  }

  // The first header with only titles above it.
  const Record* evident_header() const {
    const Record* header = next_head(begin_);
    if (header == end_) return nullptr;
    bool gap = false;
    const int64_t wanted = wanted_in(*header);
    for (const Record* below = header; below != begin_; --below) {
      gap |= below->after_gap;
      const Record& above = below[-1];
      const bool names_as_well =
          above.filled > 1 && !above.marked() && wanted_in(above) >= std::max<int64_t>(wanted, 1);
      const bool is_comment = above.marked() && (has_numbers_ || wanted > 0);
      if (names_as_well || !(is_comment || may_be_title(above, gap || above.filled == 0)))
        return nullptr;
    }
    while (const Record* better = header_below(*header)) header = better;
    return header;
  }

  // A title with commas in it looks like a header too, until a better one follows.
  const Record* header_below(const Record& title) const {
    if (is_wanted(title) || (options_.skip_lines && !title.marked())) return nullptr;
    bool apart = title.cells[0].text.starts_with('#') || title.used() > sample_.cells_in_row;
    for (const Record* record = &title + 1; record != end_; ++record) {
      apart |= record->after_gap || record->filled == 0;
      if (heads(*record)) {
        if (is_wanted(*record)) return record;
        const bool like_row = shape_.could_be_row(*record) || record->numbers > 0;
        if (apart && !like_row && (title.marked() || !record->marked())) return record;
        if (!record->marked()) break;
      }
      if (shape_.could_be_row(*record) && record->filled > 1) break;
      if (record->numbers > 0 && !shape_.is_comment(*record)) break;
    }
    return nullptr;
  }

  // With no header, a title is a lone text that cannot be a row and has a gap below it.
  CsvPlace below_titles() const {
    const Record* record = begin_;
    while (!options_.skip_lines && record + 1 != end_ && record->filled == 1 &&
           record->texts == 1 && shape_.filled() > 1 && !shape_.could_be_row(*record)) {
      if ((++record)->after_gap) return *record;
    }
    return start_;
  }

  // R names every column but the first, which holds a different name for each row.
  bool heads_named_rows(const Record& record) const {
    if (record.cells.size() + 1 != shape_.width() || &record + 1 == end_) return false;
    if (options_.header && options_.skip_lines) return true;
    std::unordered_set<std::string_view> row_names;
    for (const Record* row = &record + 1; row != end_; ++row) {
      if (!row->marked() && !row_names.insert(row->cells[0].text).second) return false;
    }
    const Record& row = (&record)[1];
    const bool quoted = std::ranges::all_of(record.cells, &CsvCell::quoted) && row.cells[0].quoted;
    if (quoted && !row.cells.back().quoted && !row.after_gap && record.numbers == 0) return true;
    // A single name may be a title, or head one column of numbers such as 1,5.
    return record.cells.size() > 1 ? options_.header || is_wanted(record)
                                   : quoted && is_wanted(record);
  }

  // The lines to skip if `title` is one.
  int64_t lines_of_titles(const Record& title) const {
    const Record* header = next_head(&title + 1);
    if (header != end_) return header->line - 1;
    const Record* row = std::find_if(&title + 1, end_, [&](const Record& record) {
      if (record.numbers > 0) return shape_.could_be_row(record);
      return record.filled > 1 && record.cells.size() + 1 == shape_.width();
    });
    return (row == end_ ? title.next.line : row->line) - 1;
  }

  [[noreturn]] void refuse_short_header(const Record& record) const {
    std::string advice =
        concat("pass .skip_lines = ", lines_of_titles(record), " if it is a title");
    if (shape_.could_be_row(record)) advice += ", or .header = false if it is a row";
    if (record.cells.size() >= shape_.width() || record.cells.size() + 1 == shape_.width()) {
      if (!options_.header || !options_.skip_lines) {
        advice += concat(", or .header = true and .skip_lines = ", record.line - 1,
                         " if it is the header");
      }
    }
    if (sample_.delimiter == ',') advice += ", or .delimiter = ';' if the commas are decimal marks";
    if (sample_.delimiter == ' ') advice += ", or .delimiter = ';' if the spaces are inside cells";
    refuse("line ", record.line, " has ", record.filled, " of the ", shape_.width(),
           " names that a .header needs; ", advice);
  }

  // The options say that there is a header. It must not be a title, nor the first row below one.
  void check_declared_header(const Record& record) const {
    if (record.cells.size() < shape_.width()) refuse_short_header(record);
    if (options_.skip_lines || is_wanted(record)) return;
    if (record.filled == 1 && record.used() < shape_.width()) refuse_short_header(record);
    if (&record != begin_ && record.texts == 0 && !counts_like_names(record, sample_)) {
      refuse("line ", record.line, " has only numbers, and the comment above it does not name its ",
             shape_.width(), " columns; pass .skip_lines = ", record.line - 1,
             " if it is the header, or .header = false");
    }
  }

  // Nothing says that there is a header, so the first record has to be a row beyond doubt.
  void check_first_row(const Record& record) const {
    const CsvCell* text = shape_.text_among_numbers(record);
    const bool marks = record.filled > record.numbers + record.texts;
    if (record.texts > 0 && record.numbers == 0 && record.used() < shape_.width() && !marks) {
      refuse_short_header(record);
    }
    if (text != nullptr) {
      refuse("line ", record.line, " has ", record.numbers > 0 ? "both numbers and " : "the text ",
             in_quotes(text->text), " above a column of numbers; pass .header = true if it is the",
             " header, or .skip_lines = ", lines_of_titles(record), " if it is a title");
    }
    const auto quoted_number = [](const CsvCell& cell) {
      return cell.quoted && parse_number<int64_t>(cell.text);
    };
    const Record& last = end_[-1];
    const bool quoted_apart = std::ranges::all_of(record.cells, quoted_number) &&
                              last.numbers > 0 &&
                              std::ranges::none_of(last.cells, &CsvCell::quoted);
    if (counts_like_names(record, sample_) || quoted_apart ||
        (record.texts > 0 && record.numbers == 0 && !marks)) {
      refuse("line ", record.line,
             " may be a row or the names of the columns; pass .header =", " false or true");
    }
  }

  const CsvSample& sample_;
  CsvPlace start_;
  const RowShape& shape_;
  const CsvOptions& options_;
  const WantedNames& wanted_;
  const Record* begin_;
  const Record* end_;
  bool has_numbers_;
};

}  // namespace

CsvHeader find_header(const CsvSample& sample, CsvPlace start, const RowShape& shape,
                      const CsvOptions& options, const WantedNames& wanted) {
  return HeaderSearch(sample, start, shape, options, wanted).find();
}

}  // namespace firesteel::detail
