#pragma once

// Names and messages as UTF-8, whatever bytes they hold and whatever the locale.

#include <string>
#include <string_view>

#include "firesteel/core/api.h"

namespace firesteel::detail {

bool is_ascii(std::string_view text);
bool is_utf8(std::string_view text);

/// `text` with A to Z in lower case. Every other byte stays.
std::string lower_case(std::string_view text);

/// `text` with each byte that is not part of valid UTF-8 replaced by U+FFFD.
FIRESTEEL_API std::string valid_utf8(std::string_view text);

/// `text` as valid UTF-8 with '?' for each character that would command a terminal or reverse the
/// rest of the line.
FIRESTEEL_API std::string printable(std::string_view text);

/// As `printable`, but line feeds and tabs stay.
FIRESTEEL_API std::string printable_lines(std::string_view text);

/// `printable(text)`, after an apostrophe if a spreadsheet would take it for a formula.
std::string spreadsheet_text(std::string_view text);

/// `text` as valid UTF-8 with '_' for each character that `keep` refuses.
std::string keep_only(std::string_view text, bool (*keep)(char32_t code));

/// The longest start of the valid `text` that has at most `bytes` and splits no character.
std::string_view fit_bytes(std::string_view text, size_t bytes);

/// The terminal columns that the printable `text` takes.
FIRESTEEL_API size_t columns_of(std::string_view text);

/// The longest start of the printable `text` that fits in `columns`.
FIRESTEEL_API std::string_view fit_columns(std::string_view text, size_t columns);

struct CodePoint {
  char32_t value;
  size_t bytes;
};

/// The first character of `text`, which is not empty. An invalid byte gives U+FFFD, of one byte.
CodePoint first_code_point(std::string_view text);

/// Calls `visit(code point, its valid UTF-8)` for each character.
template <class Visit>
void for_each_code_point(std::string_view text, Visit visit) {
  while (!text.empty()) {
    const auto [value, bytes] = first_code_point(text);
    visit(value, value == U'\uFFFD' ? "\xEF\xBF\xBD" : text.substr(0, bytes));
    text.remove_prefix(bytes);
  }
}

}  // namespace firesteel::detail
