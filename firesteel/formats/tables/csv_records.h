#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace firesteel::detail {

struct CsvCell {
  /// Without the quotes and the spaces around it. A quote inside quotes is still doubled.
  std::string_view text;
  bool quoted = false;

  /// The text as a name or a label: with single quotes, and composed.
  std::string label() const;
};

/// Where a record begins.
struct CsvPlace {
  size_t offset = 0;
  int64_t line = 1;
};

struct CsvRecord : CsvPlace {
  std::vector<CsvCell> cells;

  /// The cells up to the last that is not empty.
  size_t used() const;
  /// Whether it holds nothing. `""` alone is how writers mark a missing value in a single column.
  bool blank() const { return used() == 0 && !(cells.size() == 1 && cells[0].quoted); }
  /// Whether it starts as a comment does, with "# ".
  bool marked() const;
};

/// Splits text into records as RFC 4180 does. The delimiter ' ' is any run of spaces and tabs.
class CsvRecords {
 public:
  CsvRecords(std::string_view text, char delimiter, CsvPlace start)
      : text_(text), delimiter_(delimiter), at_(start) {}

  /// Returns false at the end. Refuses a quote that is never closed.
  bool next(CsvRecord& record);
  CsvPlace place() const { return at_; }

 private:
  CsvCell read_cell();
  CsvCell read_quoted();
  void skip_spaces();
  void skip_to_delimiter();
  bool take_delimiter();

  std::string_view text_;
  char delimiter_;
  CsvPlace at_;
};

}  // namespace firesteel::detail
