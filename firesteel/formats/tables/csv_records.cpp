#include "firesteel/formats/tables/csv_records.h"

#include <algorithm>
#include <utility>

#include "firesteel/io/input_file.h"
#include "firesteel/io/text_encoding.h"

namespace firesteel::detail {
namespace {

constexpr size_t kMaxCsvColumns = 200'000;

// Beside ASCII's: the no-break space, the zero-width space, and a stray byte-order mark.
[[gnu::noinline]] std::string_view strip_spaces(std::string_view cell) {
  for (size_t before = 0; std::exchange(before, cell.size()) != cell.size();) {
    for (const std::string_view space : {" ", "\t", "\n", "\u00a0", "\u200b", "\ufeff"}) {
      if (cell.starts_with(space)) cell.remove_prefix(space.size());
      if (cell.ends_with(space)) cell.remove_suffix(space.size());
    }
  }
  return cell;
}

std::string_view without_spaces(std::string_view cell) {
  const auto plain = [](char c) { return c > ' ' && c < '\x7f'; };
  return cell.empty() || (plain(cell.front()) && plain(cell.back())) ? cell : strip_spaces(cell);
}

void add_cell(CsvRecord& record, std::string_view text, bool quoted) {
  if (record.cells.size() == kMaxCsvColumns) {
    refuse("line ", record.line, " has more cells than the limit of ", kMaxCsvColumns);
  }
  CsvCell& cell = record.cells.emplace_back();
  cell.text = text;
  cell.quoted = quoted;
}

// The quick way, for a line with no quotes.
void split_plain_line(std::string_view line, char delimiter, CsvRecord& record) {
  for (size_t begin = 0; begin <= line.size();) {
    const size_t end = std::min(line.find(delimiter, begin), line.size());
    add_cell(record, without_spaces({line.data() + begin, end - begin}), false);
    begin = end + 1;
  }
}

}  // namespace

std::string CsvCell::label() const {
  std::string result;
  for (size_t i = 0; i < text.size(); i += quoted && text[i] == '"' ? 2 : 1) result += text[i];
  return composed(std::move(result));
}

size_t CsvRecord::used() const {
  size_t count = cells.size();
  while (count > 0 && cells[count - 1].text.empty()) --count;
  return count;
}

bool CsvRecord::marked() const {
  return !cells[0].quoted && (cells[0].text == "#" || cells[0].text.starts_with("# "));
}

void CsvRecords::skip_spaces() {
  const auto is_space = [&](char c) { return c == ' ' || (c == '\t' && delimiter_ != '\t'); };
  while (at_.offset < text_.size() && is_space(text_[at_.offset])) ++at_.offset;
}

void CsvRecords::skip_to_delimiter() {
  const char first = delimiter_;
  const char second = first == ' ' ? '\t' : first;
  const auto ends_cell = [=](char c) { return c == first || c == '\n' || c == second; };
  at_.offset = std::find_if(text_.begin() + at_.offset, text_.end(), ends_cell) - text_.begin();
}

CsvCell CsvRecords::read_quoted() {
  const size_t open = at_.offset;
  const int64_t first_line = at_.line;
  while (at_.offset < text_.size() && text_[at_.offset] == '"') {
    const size_t close = text_.find('"', at_.offset + 1);
    if (close == std::string_view::npos) {
      refuse("line ", first_line, " opens a quote that never closes");
    }
    at_.offset = close + 1;
  }
  const size_t end = at_.offset;
  const std::string_view inside = text_.substr(open + 1, end - open - 2);
  at_.line += std::ranges::count(inside, '\n');
  skip_to_delimiter();
  if (without_spaces(text_.substr(end, at_.offset - end)).empty()) {
    return {without_spaces(inside), true};
  }
  // Two quotes that were each left open would otherwise make one cell of the rows between them.
  if (at_.line > first_line) {
    refuse("line ", first_line, " opens a quote that closes inside a cell of line ", at_.line);
  }
  return {without_spaces(text_.substr(open, at_.offset - open))};
}

CsvCell CsvRecords::read_cell() {
  skip_spaces();
  if (at_.offset < text_.size() && text_[at_.offset] == '"') return read_quoted();
  const size_t begin = at_.offset;
  skip_to_delimiter();
  return {without_spaces(text_.substr(begin, at_.offset - begin))};
}

// Takes what ends a cell, and returns whether another cell follows in the row.
bool CsvRecords::take_delimiter() {
  if (delimiter_ == ' ') skip_spaces();
  if (at_.offset == text_.size()) return false;
  const bool more = text_[at_.offset] != '\n';
  if (!more || delimiter_ != ' ') ++at_.offset;
  return more;
}

bool CsvRecords::next(CsvRecord& record) {
  if (at_.offset >= text_.size()) return false;
  static_cast<CsvPlace&>(record) = at_;
  // Each of several files that were joined may start with a byte-order mark.
  if (text_.substr(at_.offset).starts_with("\ufeff")) at_.offset += 3;
  record.cells.clear();
  const std::string_view rest = text_.substr(at_.offset);
  const std::string_view line = rest.substr(0, rest.find('\n'));
  if (delimiter_ != ' ' && line.find('"') == std::string_view::npos) {
    split_plain_line(line, delimiter_, record);
    at_.offset = std::min(at_.offset + line.size() + 1, text_.size());
  } else {
    do {
      const CsvCell cell = read_cell();
      add_cell(record, cell.text, cell.quoted);
    } while (take_delimiter());
  }
  ++at_.line;
  return true;
}

}  // namespace firesteel::detail
