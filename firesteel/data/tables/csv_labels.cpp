#include "firesteel/data/tables/csv_labels.h"

#include <algorithm>
#include <cmath>

#include "firesteel/core/input_file.h"
#include "firesteel/data/tables/csv_decimal.h"
#include "firesteel/data/tables/csv_numbers.h"
#include "firesteel/data/tables/text_encoding.h"

namespace firesteel::detail {

std::vector<std::string> LabelCodes::assign_codes(const std::string& column,
                                                  std::span<const std::string> missing_marks) {
  std::vector<std::pair<std::string, Spelling*>> seen;
  seen.reserve(spellings_.size());
  for (auto& [text, spelling] : spellings_) {
    try {
      seen.emplace_back(spelling.cell.label(), &spelling);
    } catch (const Error& error) {
      refuse(cell_place(spelling.line, column), ": ", error.what());
    }
  }
  if (given_ != nullptr) {
    std::unordered_map<std::string, int64_t> codes;
    for (const std::string& label : *given_) {
      if (!codes.emplace(composed(label), std::ssize(codes)).second) {
        refuse(".categories has ", in_quotes(label), " twice for the column ", in_quotes(column));
      }
    }
    for (const auto& [label, spelling] : seen) {
      if (const auto code = codes.find(label); code != codes.end()) {
        spelling->code = code->second;
      } else if (!is_missing_label(label, missing_marks)) {
        spelling->code = kUnknown;
      }
    }
    return *given_;
  }
  std::ranges::sort(seen);
  std::vector<std::string> labels;
  for (auto& [label, spelling] : seen) {
    if (is_missing_label(label, missing_marks)) continue;
    if (labels.empty() || labels.back() != label) labels.push_back(std::move(label));
    spelling->code = std::ssize(labels) - 1;
  }
  found_ = labels.size();
  return labels;
}

bool LabelCodes::is_found_code(double value) const {
  return value >= 0 && value < static_cast<double>(found_) && value == std::trunc(value);
}

}  // namespace firesteel::detail
