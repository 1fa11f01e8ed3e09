#include "firesteel/core/text.h"

#include <utf8proc.h>

#include <algorithm>

namespace firesteel::detail {
namespace {

template <class Keep>
std::string with_others_as(std::string_view mark, std::string_view text, Keep keep) {
  std::string kept;
  for_each_code_point(
      text, [&](char32_t code, std::string_view bytes) { kept += keep(code) ? bytes : mark; });
  return kept;
}

bool is_printable(char32_t code) {
  const utf8proc_property_t& it = *utf8proc_get_property(static_cast<utf8proc_int32_t>(code));
  return it.category != UTF8PROC_CATEGORY_CC && it.bidi_class != UTF8PROC_BIDI_CLASS_RLO &&
         it.bidi_class != UTF8PROC_BIDI_CLASS_RLE && it.bidi_class != UTF8PROC_BIDI_CLASS_RLI &&
         it.bidi_class != UTF8PROC_BIDI_CLASS_LRO;
}

size_t width_of(char32_t code) { return utf8proc_charwidth(static_cast<utf8proc_int32_t>(code)); }

}  // namespace

CodePoint first_code_point(std::string_view text) {
  utf8proc_int32_t code = 0;
  const auto bytes = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                                      std::ssize(text), &code);
  if (bytes <= 0) return {U'\uFFFD', 1};
  return {static_cast<char32_t>(code), static_cast<size_t>(bytes)};
}

bool is_ascii(std::string_view text) {
  return std::ranges::all_of(text, [](unsigned char c) { return c < 0x80; });
}

bool is_utf8(std::string_view text) { return is_ascii(text) || valid_utf8(text) == text; }

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) {
    if (c >= 'A' && c <= 'Z') c += 'a' - 'A';
  }
  return lower;
}

std::string valid_utf8(std::string_view text) {
  return keep_only(text, [](char32_t /*code*/) { return true; });
}

std::string printable(std::string_view text) { return with_others_as("?", text, is_printable); }

std::string printable_lines(std::string_view text) {
  return with_others_as(
      "?", text, [](char32_t code) { return code == '\n' || code == '\t' || is_printable(code); });
}

std::string spreadsheet_text(std::string_view text) {
  return (text.find_first_of("=+-@' ") == 0 ? "'" : "") + printable(text);
}

std::string keep_only(std::string_view text, bool (*keep)(char32_t code)) {
  return with_others_as("_", text, keep);
}

std::string_view fit_bytes(std::string_view text, size_t bytes) {
  while (bytes > 0 && bytes < text.size() && (text[bytes] & 0xC0) == 0x80) --bytes;
  return text.substr(0, bytes);
}

size_t columns_of(std::string_view text) {
  size_t columns = 0;
  for_each_code_point(text, [&](char32_t code, std::string_view) { columns += width_of(code); });
  return columns;
}

std::string_view fit_columns(std::string_view text, size_t columns) {
  size_t end = 0;
  while (end < text.size()) {
    const auto [code, bytes] = first_code_point(text.substr(end));
    if (width_of(code) > columns) break;
    columns -= width_of(code);
    end += bytes;
  }
  return text.substr(0, end);
}

}  // namespace firesteel::detail
