#pragma once

#include <unordered_map>

#include "firesteel/formats/tables/csv.h"
#include "firesteel/formats/tables/csv_records.h"

namespace firesteel::detail {

/// The labels of one column. `note` each cell, then `assign_codes`, and then ask for each `code`.
class LabelCodes {
 public:
  static constexpr int64_t kMissing = -1;
  static constexpr int64_t kUnknown = -2;  ///< Not among the given labels.

  /// `given` are the labels in the order of their codes, or null to find and sort them.
  explicit LabelCodes(const std::vector<std::string>* given) : given_(given) {}

  void note(const CsvCell& cell, int64_t line) {
    if (positions_.try_emplace(cell.text, spellings_.size()).second)
      spellings_.push_back({cell, line});
  }
  /// Returns the labels in the order of their codes.
  std::vector<std::string> assign_codes(const std::string& column, const CsvOptions& options);
  int64_t code(const CsvCell& cell) const { return spellings_[positions_.at(cell.text)].code; }
  /// Whether `value` is the code of a label that was found, and so one that nobody chose.
  bool is_found_code(double value) const;

 private:
  struct Spelling {
    CsvCell cell;
    int64_t line;
    std::string label;
    int64_t code = kMissing;
  };

  void look_up_given(const std::string& column, const CsvOptions& options);
  std::vector<std::string> sort_found(const std::string& column, const CsvOptions& options);

  const std::vector<std::string>* given_;
  std::vector<Spelling> spellings_;  ///< In the order of the file.
  std::unordered_map<std::string_view, size_t> positions_;
  size_t found_ = 0;
};

}  // namespace firesteel::detail
