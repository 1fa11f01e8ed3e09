#pragma once

// Numbers and names as text, whatever the locale.

#include <optional>
#include <string>
#include <string_view>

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

/// `text` with each byte that is not part of valid UTF-8 replaced by U+FFFD.
FIRESTEEL_API std::string valid_utf8(std::string_view text);

/// `text` as valid UTF-8 with '?' for each control character, so a terminal only shows it.
FIRESTEEL_API std::string printable(std::string_view text);

/// `text` with '_' for each character that `keep` refuses.
std::string keep_only(std::string_view text, bool (*keep)(char32_t code));

/// The longest start of the valid `text` that has at most `bytes` and splits no character.
std::string_view fit_bytes(std::string_view text, size_t bytes);

/// The terminal columns that the printable `text` takes.
FIRESTEEL_API size_t columns_of(std::string_view text);

/// The longest start of the printable `text` that fits in `columns`.
FIRESTEEL_API std::string_view fit_columns(std::string_view text, size_t columns);

/// `text` as a JSON string, which is also safe inside an HTML script element.
std::string json_string(std::string_view text);

/// `value` as a JSON number, or as the string "NaN", "Infinity" or "-Infinity".
std::string json_number(double value);

/// Adds `item` to a list that commas divide.
void add_item(std::string& items, std::string_view item);

/// A boolean, a number or a string as plain text.
std::string plain_text(const Value& value);

}  // namespace firesteel::detail
