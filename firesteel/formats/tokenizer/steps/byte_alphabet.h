#pragma once

// GPT-2 writes each byte as a printable character, so that its tokens are text.

#include <optional>
#include <string>
#include <string_view>

namespace firesteel::detail::tokenizer {

std::string in_byte_alphabet(std::string_view bytes);
/// Nothing if the token has a character that stands for no byte.
std::optional<std::string> from_byte_alphabet(std::string_view token);

}  // namespace firesteel::detail::tokenizer
