#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace firesteel::detail {

struct CsvRecord {
  int64_t line = 0;                ///< On which it begins, from 1.
  size_t offset = 0;               ///< In the text.
  bool after_gap = false;          ///< An empty row is above it.
  std::vector<std::string> cells;  ///< Without their quotes and the spaces around them.

  /// The cells up to the last that is not empty.
  size_t used() const;
};

/// Splits text into records as RFC 4180 does, and passes over rows with nothing in them.
class CsvRecords {
 public:
  CsvRecords(std::string_view text, char delimiter, size_t offset, int64_t line)
      : text_(text), delimiter_(delimiter), offset_(offset), line_(line) {}

  /// Returns false at the end. Refuses a quote that is never closed.
  bool next(CsvRecord& record);

 private:
  void read_cell(std::string& cell);
  void read_quoted(std::string& cell);
  bool take_delimiter();

  std::string_view text_;
  char delimiter_;
  size_t offset_;
  int64_t line_;
};

}  // namespace firesteel::detail
