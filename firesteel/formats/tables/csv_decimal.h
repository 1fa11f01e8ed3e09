#pragma once

#include "firesteel/formats/tables/csv_records.h"

namespace firesteel::detail {

/// "line 3, column 'x'", for a message.
std::string cell_place(int64_t line, const std::string& column);

/// Finds a file's decimal mark from its cells of numbers.
class DecimalSurvey {
 public:
  explicit DecimalSurvey(char delimiter) : delimiter_(delimiter) {}

  void note(const CsvCell& cell, int64_t line, const std::string& column) {
    // Between commas, one decimal point settles it for all cells that can hold no comma.
    const bool settled = delimiter_ == ',' && !cell.quoted && point_.decimal.count > 0;
    if (!settled) note_marks(cell.text, line, column);
  }
  /// Refuses a file that has both marks, or that leaves it open what 1,234 means.
  char choose() const;

 private:
  struct Cells {
    int64_t count = 0;
    std::string first;  ///< Its place and text.
  };
  struct Mark {
    Cells decimal;        ///< In which this mark can only be the decimal one, as in 1.5.
    Cells either;         ///< In which it may also set off thousands, as in 1.234.
    bool groups = false;  ///< Some cell surely sets off thousands with it, as 1.234,5 does.
  };

  void note_marks(std::string_view cell, int64_t line, const std::string& column);

  char delimiter_;
  Mark point_;
  Mark comma_;
};

}  // namespace firesteel::detail
