#include "firesteel/data/tables/csv_numbers.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

namespace firesteel::detail {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool consume(std::string_view& text, std::string_view start) {
  if (!text.starts_with(start)) return false;
  text.remove_prefix(start.size());
  return true;
}

size_t leading_digits(std::string_view text) {
  return std::ranges::find_if_not(text, is_digit) - text.begin();
}

std::optional<double> plain_number(std::string_view text) {
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || std::isnan(value)) return {};
  return value;
}

// Takes the digits before the decimal mark, and leaves out the marks between groups of three.
std::string take_whole_part(std::string_view& text, char decimal) {
  std::string digits(text.substr(0, leading_digits(text)));
  text.remove_prefix(digits.size());
  if (digits.empty() || digits.size() > 3 || digits[0] == '0') return digits;
  for (const std::string_view mark :
       {decimal == '.' ? "," : ".", " ", "'", "\u2019", "\u00a0", "\u202f"}) {
    const size_t before = digits.size();
    while (text.starts_with(mark) && leading_digits(text.substr(mark.size())) == 3) {
      digits += text.substr(mark.size(), 3);
      text.remove_prefix(mark.size() + 3);
    }
    if (digits.size() > before) break;
  }
  return digits;
}

}  // namespace

std::string lower_case(std::string_view cell) {
  std::string lower(cell);
  for (char& c : lower) {
    if (c >= 'A' && c <= 'Z') c += 'a' - 'A';
  }
  return lower;
}

bool is_missing_cell(std::string_view cell) {
  constexpr auto kMarks = std::to_array<std::string_view>(
      {"", "na", "n/a", "#n/a", "nan", "-nan", "null", "none", "-", "?"});
  return cell.size() <= 4 && std::ranges::count(kMarks, lower_case(cell)) > 0;
}

std::optional<double> number_in_cell(std::string_view cell, char decimal) {
  if (decimal == '.' || cell.find('.') == std::string_view::npos) {
    if (const auto value = plain_number(cell)) return value;
  }
  if (cell.empty()) return {};
  if (!is_digit(cell.back())) {
    const std::string word = lower_case(cell.substr(0, 6));
    if (word == "true" || word == "false") return word == "true" ? 1 : 0;
  }
  const bool negative = consume(cell, "-") || consume(cell, "\u2212");
  if (!negative) consume(cell, "+");
  std::string text = take_whole_part(cell, decimal);
  if (consume(cell, {&decimal, 1})) text += '.';
  if (cell.find('.') != std::string_view::npos || cell.starts_with('-')) return {};
  const auto value = plain_number(text += cell);
  return value && negative ? -*value : value;
}

bool is_number_cell(std::string_view cell) {
  return number_in_cell(cell, '.') || number_in_cell(cell, ',');
}

}  // namespace firesteel::detail
