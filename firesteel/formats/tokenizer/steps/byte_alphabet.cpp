#include "firesteel/formats/tokenizer/steps/byte_alphabet.h"

#include <array>

#include "firesteel/formats/tokenizer/base/unicode.h"

namespace firesteel::detail::tokenizer {
namespace {

// A byte that Latin-1 prints stands for itself, and the others take the characters from 256 on.
constexpr auto kLetterOfByte = [] {
  std::array<char32_t, 256> letters{};
  char32_t spare = 256;
  for (char32_t byte = 0; byte < 256; ++byte) {
    letters[byte] = (byte > 32 && byte < 127) || (byte > 160 && byte != 173) ? byte : spare++;
  }
  return letters;
}();

constexpr auto kByteOfLetter = [] {
  std::array<int, kLetterOfByte[173] + 1> bytes{};
  bytes.fill(-1);
  for (int byte = 0; byte < 256; ++byte) bytes[kLetterOfByte[byte]] = byte;
  return bytes;
}();

}  // namespace

std::string in_byte_alphabet(std::string_view bytes) {
  std::string letters;
  for (const unsigned char byte : bytes) append_code_point(letters, kLetterOfByte[byte]);
  return letters;
}

std::optional<std::string> from_byte_alphabet(std::string_view token) {
  std::string bytes;
  for (size_t at = 0; at < token.size();) {
    const CodePoint letter = code_point_at(token, at);
    if (letter.value >= kByteOfLetter.size() || kByteOfLetter[letter.value] < 0) return {};
    bytes += static_cast<char>(kByteOfLetter[letter.value]);
    at += letter.bytes;
  }
  return bytes;
}

}  // namespace firesteel::detail::tokenizer
