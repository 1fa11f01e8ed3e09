#include "firesteel/formats/tables/csv_labels.h"

#include <algorithm>
#include <cmath>

#include "firesteel/formats/tables/csv_decimal.h"
#include "firesteel/formats/tables/csv_numbers.h"
#include "firesteel/io/input_file.h"
#include "firesteel/io/text_encoding.h"

namespace firesteel::detail {
namespace {

// Equal for labels that people and programs write in place of each other: Oak and oak., 1 and 1.0.
std::string likeness_of(const std::string& label) {
  std::string key = folded(label);
  if (key.size() > 1 && key.ends_with('.')) key.pop_back();
  if (key.ends_with(".0") && is_number_cell(key)) key.resize(key.size() - 2);
  return key;
}

}  // namespace

std::vector<std::string> LabelCodes::assign_codes(const std::string& column,
                                                  const CsvOptions& options) {
  for (Spelling& spelling : spellings_) {
    try {
      spelling.label = spelling.cell.label();
    } catch (const Error& error) {
      refuse(cell_place(spelling.line, column), ": ", error.what());
    }
  }
  if (given_ == nullptr) return sort_found(column, options);
  look_up_given(column, options);
  return *given_;
}

void LabelCodes::look_up_given(const std::string& column, const CsvOptions& options) {
  std::unordered_map<std::string, int64_t> codes;
  std::unordered_map<std::string, int64_t> similar;
  for (const std::string& label : *given_) {
    const int64_t code = std::ssize(codes);
    if (!codes.emplace(composed(label), code).second) {
      refuse(".categories has ", in_quotes(label), " twice for the column ", in_quotes(column));
    }
    if (options.merge_similar_labels == true) similar.emplace(likeness_of(label), code);
  }
  for (Spelling& spelling : spellings_) {
    if (const auto code = codes.find(spelling.label); code != codes.end()) {
      spelling.code = code->second;
    } else if (!is_missing_label(spelling.label, options.missing_marks)) {
      const auto like = similar.find(likeness_of(spelling.label));
      spelling.code = like != similar.end() ? like->second : kUnknown;
    }
  }
}

std::vector<std::string> LabelCodes::sort_found(const std::string& column,
                                                const CsvOptions& options) {
  std::vector<Spelling*> present;
  for (Spelling& spelling : spellings_) {
    if (!is_missing_label(spelling.label, options.missing_marks)) present.push_back(&spelling);
  }
  if (options.merge_similar_labels != false) {
    std::unordered_map<std::string, const Spelling*> firsts(present.size());
    for (Spelling* spelling : present) {
      const Spelling* first = firsts.emplace(likeness_of(spelling->label), spelling).first->second;
      if (first->label == spelling->label) continue;
      if (!options.merge_similar_labels) {
        refuse(cell_place(spelling->line, column), ": the label ", in_quotes(spelling->label),
               " is much like ", in_quotes(first->label), " of line ", first->line,
               "; pass .merge_similar_labels = true if they are one, or false");
      }
      spelling->label = first->label;
    }
  }
  std::ranges::sort(present, {}, &Spelling::label);
  std::vector<std::string> labels;
  for (Spelling* spelling : present) {
    if (labels.empty() || labels.back() != spelling->label) labels.push_back(spelling->label);
    spelling->code = std::ssize(labels) - 1;
  }
  found_ = labels.size();
  return labels;
}

bool LabelCodes::is_found_code(double value) const {
  return value >= 0 && value < static_cast<double>(found_) && value == std::trunc(value);
}

}  // namespace firesteel::detail
