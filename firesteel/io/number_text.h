#pragma once

// Numbers as text and back, whatever the locale.

#include <charconv>
#include <optional>
#include <string>
#include <string_view>

#include "firesteel/core/api.h"

namespace firesteel {
class Value;
}

namespace firesteel::detail {

/// Empty unless all of `text` is a number that fits in `Number`. A space or a '+' is refused.
template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

/// The shortest text that `parse_number` reads back as `value`, or "NaN", "Infinity" or
/// "-Infinity".
std::string exact_number(double value);

/// About four significant digits.
FIRESTEEL_API std::string short_number(double value);

/// "0:07", "12:30" or "3:05:00".
FIRESTEEL_API std::string clock_time(double seconds);

/// A boolean, a number or a string as plain text.
std::string plain_text(const Value& value);

}  // namespace firesteel::detail
