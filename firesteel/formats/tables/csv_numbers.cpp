#include "firesteel/formats/tables/csv_numbers.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <limits>

#include "firesteel/core/text.h"
#include "firesteel/io/text_encoding.h"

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
  if (text.empty() || end != text.data() + text.size() || std::isnan(value)) return {};
  return error == std::errc() ? value : std::numeric_limits<double>::quiet_NaN();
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

// A number as from_chars wants it. What was no number is still none.
std::string plain_spelling(std::string_view cell, char decimal) {
  if (!cell.empty() && !is_digit(cell.back())) {
    const std::string word = lower_case(cell.substr(0, 6));
    if (word == "true" || word == "false") return word == "true" ? "1" : "0";
  }
  std::string text = consume(cell, "-") || consume(cell, "\u2212") ? "-" : "";
  if (text.empty()) consume(cell, "+");
  text += take_whole_part(cell, decimal);
  if (cell != "," && consume(cell, {&decimal, 1})) text += '.';
  if (cell.find('.') != std::string_view::npos || cell.starts_with('-')) return {};
  return text += cell;
}

struct WholeNumber {
  std::string digits;  // With no sign and no zeros in front, so none for 0.
  bool in_full;        // Unlike in 1.5e9, the cell has each digit down to the ones.
};

// Works on the text, since a double has rounded it. The number must be finite as a double.
std::optional<WholeNumber> whole_number(std::string_view cell, char decimal) {
  const std::string spelling = plain_spelling(cell, decimal);
  std::string_view text = spelling;
  consume(text, "-");
  const size_t end = std::min(text.find_first_of("eE"), text.size());
  std::string digits(text.substr(0, end));
  int64_t exponent = 0;
  text.remove_prefix(std::min(end + 1, text.size()));
  consume(text, "+");
  std::from_chars(text.data(), text.data() + text.size(), exponent);
  const size_t point = digits.find('.');
  const size_t decimals = point == std::string::npos ? 0 : digits.size() - point - 1;
  std::erase(digits, '.');
  digits.erase(0, digits.find_first_not_of('0'));
  if (digits.empty()) return WholeNumber{digits, true};
  exponent -= static_cast<int64_t>(decimals);
  const int64_t size = std::ssize(digits) + exponent;
  if (size <= 0 || digits.find_first_not_of('0', size) != std::string::npos) return {};
  digits.resize(size, '0');
  return WholeNumber{digits, exponent <= 0};
}

template <class T, class... Format>
std::string printed(T value, Format... format) {
  std::array<char, 320> text{};  // The largest double has 309 digits.
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), value, format...).ptr};
}

// Whether `stored`, the nearest T to a large number, has lost a digit of a whole number. One such
// as 6.02e23 is a measurement, which claims no more digits than it shows.
template <class T>
bool loses_digits(T stored, double value, std::string_view cell, char decimal) {
  const std::optional<WholeNumber> whole = whole_number(cell, decimal);
  if (!whole || whole->digits == printed(std::abs(stored), std::chars_format::fixed, 0)) {
    return false;
  }
  return whole->in_full || (std::abs(value) < 0x1p63 &&
                            plain_number(printed(stored, std::chars_format::scientific)) != value);
}

}  // namespace

bool is_missing_number(std::string_view cell, std::span<const std::string> marks) {
  if (!marks.empty()) return is_missing_label(cell, marks);
  constexpr auto kMarks = std::to_array<std::string_view>(
      {"", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none", "-", "?"});
  return cell.size() <= 4 && std::ranges::count(kMarks, lower_case(cell)) > 0;
}

bool is_missing_label(std::string_view cell, std::span<const std::string> marks) {
  if (!marks.empty()) return cell.empty() || std::ranges::count(marks, cell) > 0;
  constexpr auto kMarks = std::to_array<std::string_view>(
      {"", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "-nan", "null", "NULL"});
  return std::ranges::count(kMarks, cell) > 0;
}

std::optional<double> number_in_cell(std::string_view cell, char decimal) {
  if (decimal == '.' || cell.find('.') == std::string_view::npos) {
    if (const auto value = plain_number(cell)) return value;
  }
  return plain_number(plain_spelling(cell, decimal));
}

bool is_number_cell(std::string_view cell) {
  return number_in_cell(cell, '.') || number_in_cell(cell, ',');
}

bool is_spoilt_number(std::string_view text) {
  if (text.starts_with('#')) return text.ends_with('!') || text == "#NAME?";
  const std::string_view last_word = text.substr(text.rfind(' ') + 1);
  if (last_word.find('.') != std::string_view::npos && plain_number(last_word)) return true;
  const std::string plain = folded(text);
  const size_t first = plain.find_first_not_of("+-($<>~. ");
  return first != std::string::npos && is_digit(plain[first]);
}

template <class T>
std::optional<T> number_as(double value, std::string_view cell, char decimal) {
  if (std::isnan(value)) return {};
  if constexpr (std::is_integral_v<T>) {
    if (std::isinf(value)) return {};
    // Up to 15 digits, a double is whole only if the cell is.
    if (cell.size() <= 15 && std::abs(value) < 0x1p53) {
      return value == std::trunc(value) ? std::optional(static_cast<T>(value)) : std::nullopt;
    }
    const std::optional<WholeNumber> whole = whole_number(cell, decimal);
    if (!whole) return {};
    const std::string text = (value < 0 ? "-0" : "0") + whole->digits;
    T result = 0;
    const auto error = std::from_chars(text.data(), text.data() + text.size(), result).ec;
    return error == std::errc() ? std::optional(result) : std::nullopt;
  } else {
    constexpr auto kAllWholeBelow =
        static_cast<double>(int64_t{1} << std::numeric_limits<T>::digits);
    const auto stored = static_cast<T>(value);
    if (std::abs(value) < kAllWholeBelow || std::isinf(value)) return stored;
    if (std::isinf(stored) || loses_digits(stored, value, cell, decimal)) return {};
    return stored;
  }
}

template std::optional<float> number_as(double, std::string_view, char);
template std::optional<double> number_as(double, std::string_view, char);
template std::optional<int64_t> number_as(double, std::string_view, char);

}  // namespace firesteel::detail
