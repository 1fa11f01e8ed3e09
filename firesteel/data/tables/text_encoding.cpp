#include "firesteel/data/tables/text_encoding.h"

#include <algorithm>
#include <bit>

#include "firesteel/core/input_file.h"

// Not iconv: a conda prefix that holds LibTorch hides the C library's iconv.h behind another's.

namespace firesteel::detail {
namespace {

void append_utf8(std::string& text, char32_t code) {
  const int more = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  text += static_cast<char>((more == 0 ? 0 : 0xff80 >> more) | code >> (6 * more));
  for (int i = more; i-- > 0;) text += static_cast<char>(0x80 | (code >> (6 * i) & 0x3f));
}

bool looks_like_utf8(std::string_view bytes) {
  int awaited = 0;
  for (const unsigned char byte : bytes) {
    const int ones = std::countl_one(byte);
    if ((ones == 1) != (awaited > 0) || ones > 4) return false;
    awaited = ones == 1 ? awaited - 1 : std::max(ones - 1, 0);
  }
  return awaited == 0;
}

std::string from_utf16(std::string_view bytes) {
  const auto unit = [&](size_t offset) -> char32_t {
    const auto little = number_at<uint16_t>(bytes, offset);
    return bytes[0] == '\xff' ? little : std::rotl(little, 8);
  };
  std::string text;
  for (size_t offset = 2; offset < bytes.size(); offset += 2) {
    char32_t code = unit(offset);
    if (code >= 0xd800 && code < 0xdc00) {
      code = 0x10000 + ((code & 0x3ff) << 10 | (unit(offset += 2) & 0x3ff));
    }
    append_utf8(text, code);
  }
  return text;
}

std::string from_windows_1252(std::string_view bytes) {
  // From 0x80 to 0x9f. The other bytes are Latin-1.
  constexpr std::u16string_view kOwn = u"€?‚ƒ„…†‡ˆ‰Š‹Œ?Ž??‘’“”•–—˜™š›œ?žŸ";
  static_assert(kOwn.size() == 32);
  std::string text;
  for (const unsigned char byte : bytes) {
    append_utf8(text, byte >= 0x80 && byte < 0xa0 ? kOwn[byte - 0x80] : byte);
  }
  return text;
}

std::string as_utf8(std::string bytes) {
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff")) return from_utf16(bytes);
  return looks_like_utf8(bytes) ? std::move(bytes) : from_windows_1252(bytes);
}

}  // namespace

std::string decode_text(std::string bytes) {
  if (bytes.starts_with("PK\x03\x04") || bytes.starts_with("\xd0\xcf\x11\xe0")) {
    refuse("it is a spreadsheet's own file or an archive; save the sheet as CSV");
  }
  if (bytes.starts_with("\x1f\x8b")) refuse("it is compressed with gzip; unpack it first");
  constexpr std::string_view kMark = "\xef\xbb\xbf";
  if (bytes.starts_with(kMark)) bytes.erase(0, kMark.size());
  std::string text = as_utf8(std::move(bytes));
  if (text.ends_with('\x1a')) text.pop_back();  // DOS's end of file.
  size_t size = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\r' && text[i + 1] == '\n') continue;
    text[size++] = text[i] == '\r' ? '\n' : text[i];
  }
  text.resize(size);
  if (const auto zero = std::ranges::find(text, '\0'); zero != text.end()) {
    refuse("line ", std::count(text.begin(), zero, '\n') + 1, " has a zero byte, so it is binary",
           " or in UTF-16 with no byte-order mark; save it as UTF-8");
  }
  return text;
}

}  // namespace firesteel::detail
