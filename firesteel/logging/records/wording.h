#pragma once

// Numbers and values as plain text and as JSON, whatever the locale.

#include <optional>
#include <string>
#include <string_view>

#include "firesteel/core/text.h"
#include "firesteel/core/value.h"

namespace firesteel::detail {

/// The shortest text that reads back as `value`; "NaN", "Infinity" and "-Infinity" otherwise.
std::string exact_number(double value);

/// The reverse of `exact_number`. Empty if `text` is not a number.
std::optional<double> parse_number(std::string_view text);

/// About four significant digits.
FIRESTEEL_API std::string short_number(double value);

/// "0:07", "12:30" or "3:05:00".
FIRESTEEL_API std::string clock_time(double seconds);

/// `text` as a JSON string, which is also safe inside an HTML script element.
std::string json_string(std::string_view text);

/// `value` as a JSON number, or as the string "NaN", "Infinity" or "-Infinity".
std::string json_number(double value);

/// Adds `item` to a list that commas divide.
void add_item(std::string& items, std::string_view item);

/// A boolean, a number or a string as plain text.
std::string plain_text(const Value& value);

}  // namespace firesteel::detail
