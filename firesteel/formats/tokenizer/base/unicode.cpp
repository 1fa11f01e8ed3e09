#include "firesteel/formats/tokenizer/base/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <span>
#include <vector>

namespace firesteel::detail::tokenizer {
namespace {

using CodeRange = std::array<char32_t, 2>;

// The package takes categories from Unicode 8, and normal forms from Unicode 9. Models learned from
// its ids, so what Unicode has added since must stay unknown. These ranges hold each such character
// up to Unicode 17, and no older one with the same properties. tests/tokenizer checks them.

// Punctuation, format characters and nonspacing marks.
constexpr CodeRange kAfterUnicode8[] = {
    {0x61D, 0x61D},     {0x7FD, 0x7FD},     {0x890, 0x8E2},     {0x9FD, 0x9FE},
    {0xA76, 0xA76},     {0xAFA, 0xAFF},     {0xB55, 0xB55},     {0xC04, 0xC3C},
    {0xC77, 0xC77},     {0xC84, 0xC84},     {0xD00, 0xD00},     {0xD3B, 0xD3C},
    {0xD81, 0xD81},     {0xEBA, 0xEBA},     {0xECE, 0xECE},     {0x180F, 0x1886},
    {0x1ABF, 0x1AEB},   {0x1B4E, 0x1B4F},   {0x1B7D, 0x1B7F},   {0x1DF6, 0x1DFB},
    {0x2E43, 0x2E5D},   {0xA82C, 0xA82C},   {0xA8C5, 0xA8C5},   {0xA8FF, 0xA8FF},
    {0xA9BD, 0xA9BD},   {0x10D24, 0x10F89}, {0x11070, 0x11074}, {0x110C2, 0x110CD},
    {0x111C9, 0x111C9}, {0x111CF, 0x111CF}, {0x1123E, 0x11241}, {0x1133B, 0x1133B},
    {0x113BB, 0x1145E}, {0x11660, 0x1166C}, {0x116B9, 0x116B9}, {0x1182F, 0x11FFF},
    {0x12FF1, 0x1612F}, {0x16D6D, 0x16F4F}, {0x16FE2, 0x16FE4}, {0x1CF00, 0x1CF46},
    {0x1E000, 0x1E6F5}, {0x1E944, 0x1E95F}};

// Marks, and characters that compose or decompose.
constexpr CodeRange kAfterUnicode9[] = {
    {0x7FD, 0x7FD},     {0x897, 0x8D3},     {0x9FE, 0x9FE},     {0xAFA, 0xAFF},
    {0xB55, 0xB55},     {0xC04, 0xC3C},     {0xCF3, 0xD00},     {0xD3B, 0xD3C},
    {0xD81, 0xD81},     {0xEBA, 0xEBA},     {0xECE, 0xECE},     {0x1715, 0x1715},
    {0x180F, 0x180F},   {0x1ABF, 0x1AEB},   {0x1CF7, 0x1CF7},   {0x1DF6, 0x1DFA},
    {0x32FF, 0x32FF},   {0xA7F1, 0xA7F4},   {0xA82C, 0xA82C},   {0xA8FF, 0xA8FF},
    {0xAB69, 0xAB69},   {0x105C9, 0x107BA}, {0x10D24, 0x10F85}, {0x11070, 0x11074},
    {0x110C2, 0x110C2}, {0x11145, 0x11146}, {0x111C9, 0x111C9}, {0x111CE, 0x111CF},
    {0x11241, 0x11241}, {0x1133B, 0x1133B}, {0x11382, 0x113E2}, {0x1145E, 0x1145E},
    {0x1182C, 0x11B67}, {0x11D31, 0x1612F}, {0x16D63, 0x16F4F}, {0x16F7F, 0x16F87},
    {0x16FE4, 0x16FF1}, {0x1CCD6, 0x1CF46}, {0x1E030, 0x1E6F5}, {0x1F16C, 0x1F16C},
    {0x1FBF0, 0x1FBF9}};

bool is_among(std::span<const CodeRange> ranges, char32_t code) {
  if (code < ranges[0][0]) return false;
  const auto range =
      std::ranges::lower_bound(ranges, code, {}, [](const CodeRange& it) { return it[1]; });
  return range != ranges.end() && (*range)[0] <= code;
}

bool has_category(char32_t code, utf8proc_category_t first, utf8proc_category_t last) {
  const utf8proc_category_t category = utf8proc_category(static_cast<int32_t>(code));
  return category >= first && category <= last;
}

bool is_continuation(char byte) { return (static_cast<unsigned char>(byte) & 0xC0) == 0x80; }

// The longest start of the invalid `bytes` that more bytes could make a character of, or else 1.
size_t broken_length(std::string_view bytes) {
  for (size_t length = std::min<size_t>(bytes.size(), 3); length > 1; --length) {
    if (first_code_point(std::string(bytes.substr(0, length)) + "\x80\x80").bytes > 1)
      return length;
  }
  return 1;
}

// utf8proc's own sorting takes the square of the number of marks on a letter.
void sort_marks(std::vector<int32_t>& codes) {
  const auto rank = [](int32_t code) { return utf8proc_get_property(code)->combining_class; };
  const auto is_lower = [&](int32_t left, int32_t right) { return rank(left) < rank(right); };
  for (auto start = codes.begin(); start != codes.end();) {
    const auto end = std::find_if(start, codes.end(), [&](int32_t it) { return rank(it) == 0; });
    if (!std::is_sorted(start, end, is_lower)) std::stable_sort(start, end, is_lower);
    start = end == codes.end() ? end : end + 1;
  }
}

}  // namespace

CodePoint code_point_before(std::string_view text, size_t end) {
  size_t start = end - 1;
  while (start > 0 && is_continuation(text[start])) --start;
  return code_point_at(text, start);
}

void append_code_point(std::string& text, char32_t code) {
  if (code < 0x80) return text.push_back(static_cast<char>(code));
  std::array<utf8proc_uint8_t, 4> bytes{};
  const auto size = utf8proc_encode_char(static_cast<int32_t>(code), bytes.data());
  text.append(reinterpret_cast<const char*>(bytes.data()), size);
}

size_t valid_length(std::string_view bytes) {
  size_t length = 0;
  while (length < bytes.size()) {
    const CodePoint next = code_point_at(bytes, length);
    if (next.value == U'\uFFFD' && next.bytes == 1) break;
    length += next.bytes;
  }
  return length;
}

std::string repaired(std::string_view bytes) {
  std::string text;
  while (true) {
    const size_t valid = valid_length(bytes);
    text += bytes.substr(0, valid);
    if (valid == bytes.size()) return text;
    text += "\uFFFD";
    bytes.remove_prefix(valid + broken_length(bytes.substr(valid)));
  }
}

bool is_white_space(char32_t code) {
  if (code < 0x80) return code == ' ' || (code >= '\t' && code <= '\r');
  return code == 0x85 || has_category(code, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

size_t after_spaces(std::string_view text, size_t start) {
  while (start < text.size()) {
    const CodePoint next = code_point_at(text, start);
    if (!is_white_space(next.value)) break;
    start += next.bytes;
  }
  return start;
}

size_t before_last_spaces(std::string_view text) {
  size_t end = text.size();
  while (end > 0) {
    const CodePoint last = code_point_before(text, end);
    if (!is_white_space(last.value)) break;
    end -= last.bytes;
  }
  return end;
}

bool is_numeral(char32_t code) {
  return has_category(code, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO);
}

// Here and below, the characters that are named have since moved to another category.
bool is_punctuation(char32_t code) {
  if (code < 0x80) return has_category(code, UTF8PROC_CATEGORY_PC, UTF8PROC_CATEGORY_SO);
  return code == 0x166D || code == 0x111C9 ||
         (has_category(code, UTF8PROC_CATEGORY_PC, UTF8PROC_CATEGORY_PO) &&
          !is_among(kAfterUnicode8, code));
}

bool is_unprinted(char32_t code) {
  const utf8proc_category_t category = utf8proc_category(static_cast<int32_t>(code));
  return category == UTF8PROC_CATEGORY_CC || category == UTF8PROC_CATEGORY_CO ||
         (category == UTF8PROC_CATEGORY_CF && !is_among(kAfterUnicode8, code));
}

bool is_nonspacing_mark(char32_t code) {
  return code == 0x1734 || code == 0x1171E ||
         (has_category(code, UTF8PROC_CATEGORY_MN, UTF8PROC_CATEGORY_MN) &&
          !is_among(kAfterUnicode8, code));
}

bool is_mark(char32_t code) {
  return code == 0x1CF2 || code == 0x1CF3 ||
         (has_category(code, UTF8PROC_CATEGORY_MN, UTF8PROC_CATEGORY_ME) &&
          !is_among(kAfterUnicode9, code));
}

std::string lowered(std::string_view text) {
  if (is_ascii(text)) return lower_case(text);
  std::string lower;
  for_each_code_point(text, [&](char32_t code, std::string_view /*bytes*/) {
    append_code_point(lower, utf8proc_tolower(static_cast<int32_t>(code)));
    if (code == U'\u0130') lower += "\u0307";  // The one capital that becomes two characters.
  });
  return lower;
}

std::string normal_form(std::string_view text, bool compatible, bool compose) {
  if (is_ascii(text)) return std::string(text);
  std::string result;
  std::vector<int32_t> codes;
  const auto flush = [&] {
    sort_marks(codes);
    if (compose && !codes.empty()) {
      constexpr auto kCompose = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
      codes.resize(utf8proc_normalize_utf32(codes.data(), std::ssize(codes), kCompose));
    }
    for (const int32_t code : codes) append_code_point(result, code);
    codes.clear();
  };
  const auto decompose =
      static_cast<utf8proc_option_t>(UTF8PROC_DECOMPOSE | (compatible ? UTF8PROC_COMPAT : 0));
  std::array<int32_t, 32> parts{};  // The longest decomposition has 18.
  for_each_code_point(text, [&](char32_t code, std::string_view bytes) {
    // Older releases of utf8proc take U+11A7 for the empty end of a Hangul syllable, and drop it.
    if (code == 0x11A7 || is_among(kAfterUnicode9, code)) {
      flush();
      result += bytes;
      return;
    }
    const auto count = utf8proc_decompose_char(static_cast<int32_t>(code), parts.data(),
                                               std::ssize(parts), decompose, nullptr);
    codes.insert(codes.end(), parts.begin(), parts.begin() + count);
  });
  flush();
  return result;
}

size_t cluster_length(std::string_view text) {
  CodePoint last = code_point_at(text, 0);
  size_t length = last.bytes;
  int32_t state = 0;
  while (length < text.size()) {
    const CodePoint next = code_point_at(text, length);
    if (last.value < 0x80 && next.value < 0x80 && last.value != '\r') break;
    if (utf8proc_grapheme_break_stateful(static_cast<int32_t>(last.value),
                                         static_cast<int32_t>(next.value), &state)) {
      break;
    }
    last = next;
    length += next.bytes;
  }
  return length;
}

}  // namespace firesteel::detail::tokenizer
