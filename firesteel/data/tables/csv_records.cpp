#include "firesteel/data/tables/csv_records.h"

#include <algorithm>

#include "firesteel/core/input_file.h"

namespace firesteel::detail {
namespace {

constexpr size_t kMaxCsvColumns = 200'000;

// Beside ASCII's: the no-break space, the zero-width space, and a stray byte-order mark.
void trim_cell(std::string& cell) {
  std::string_view rest = cell;
  const auto plain = [](char c) { return c > ' ' && c < '\x7f'; };
  if (rest.empty() || (plain(rest.front()) && plain(rest.back()))) return;
  for (size_t before = 0; std::exchange(before, rest.size()) != rest.size();) {
    for (const std::string_view space : {" ", "\t", "\n", "\u00a0", "\u200b", "\ufeff"}) {
      if (rest.starts_with(space)) rest.remove_prefix(space.size());
      if (rest.ends_with(space)) rest.remove_suffix(space.size());
    }
  }
  cell = std::string(rest);
}

}  // namespace

size_t CsvRecord::used() const {
  size_t count = cells.size();
  while (count > 0 && cells[count - 1].empty()) --count;
  return count;
}

void CsvRecords::read_quoted(std::string& cell) {
  const size_t open = offset_;
  while (offset_ < text_.size() && text_[offset_] == '"') {
    const size_t close = text_.find('"', offset_ + 1);
    if (close == std::string_view::npos) refuse("line ", line_, " opens a quote that never closes");
    if (offset_ > open) cell += '"';
    cell += text_.substr(offset_ + 1, close - offset_ - 1);
    offset_ = close + 1;
  }
  line_ += std::ranges::count(cell, '\n');
}

void CsvRecords::read_cell(std::string& cell) {
  cell.clear();
  while (offset_ < text_.size() && text_[offset_] == ' ') ++offset_;
  read_quoted(cell);
  const size_t begin = offset_;
  while (offset_ < text_.size() && text_[offset_] != delimiter_ && text_[offset_] != '\n')
    ++offset_;
  // Two quotes that were each left open would otherwise make one cell of the rows between them.
  if (offset_ > begin && cell.find('\n') != std::string::npos && text_[begin] != ' ') {
    refuse("line ", line_ - std::ranges::count(cell, '\n'), " opens a quote that closes inside a",
           " cell of line ", line_);
  }
  cell += text_.substr(begin, offset_ - begin);
  trim_cell(cell);
}

// Takes what ends a cell, and returns whether another cell follows in the row.
bool CsvRecords::take_delimiter() {
  if (offset_ == text_.size()) return false;
  return text_[offset_++] == delimiter_;
}

bool CsvRecords::next(CsvRecord& record) {
  record.after_gap = false;
  while (offset_ < text_.size()) {
    record.line = line_;
    record.offset = offset_;
    size_t count = 0;
    do {
      if (count == kMaxCsvColumns) {
        refuse("line ", record.line, " has more cells than the limit of ", kMaxCsvColumns);
      }
      if (count == record.cells.size()) record.cells.emplace_back();
      read_cell(record.cells[count++]);
    } while (take_delimiter());
    record.cells.resize(count);
    ++line_;
    if (record.used() > 0) return true;
    record.after_gap = true;
  }
  return false;
}

}  // namespace firesteel::detail
