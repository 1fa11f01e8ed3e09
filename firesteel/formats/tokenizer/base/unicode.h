#pragma once

// Characters as the `tokenizers` package sees them. All text here is valid UTF-8.

#include <string>
#include <string_view>

#include "firesteel/core/text.h"

namespace firesteel::detail::tokenizer {

inline CodePoint code_point_at(std::string_view text, size_t start) {
  const auto byte = static_cast<unsigned char>(text[start]);
  return byte < 0x80 ? CodePoint{byte, 1} : first_code_point(text.substr(start));
}

/// The character that ends at `end`, which is not 0.
CodePoint code_point_before(std::string_view text, size_t end);
void append_code_point(std::string& text, char32_t code);

/// The offset of the first byte that is not part of valid UTF-8, or the size of `bytes`.
size_t valid_length(std::string_view bytes);
/// `bytes` with one U+FFFD for each character that is cut short, and for each stray byte.
std::string repaired(std::string_view bytes);

bool is_white_space(char32_t code);
/// Where the white space that begins at `start` ends.
size_t after_spaces(std::string_view text, size_t start);
/// Where the white space that ends `text` begins.
size_t before_last_spaces(std::string_view text);

bool is_numeral(char32_t code);
/// With ASCII's symbols, as BERT has it.
bool is_punctuation(char32_t code);
/// A control, a format character, or one for private use.
bool is_unprinted(char32_t code);
bool is_nonspacing_mark(char32_t code);
bool is_mark(char32_t code);

std::string lowered(std::string_view text);
/// NFD, NFKD, NFC or NFKC.
std::string normal_form(std::string_view text, bool compatible, bool compose);
/// The bytes of the first grapheme cluster of `text`, which is not empty.
size_t cluster_length(std::string_view text);

}  // namespace firesteel::detail::tokenizer
