#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace firesteel::detail {

/// As RFC 4648 has it, with padding. Neither libcurl nor libmd exports an encoder.
std::string base64(std::string_view bytes);
/// The bytes again, or nothing if the text has a character that is not of Base64.
std::optional<std::string> from_base64(std::string_view text);

}  // namespace firesteel::detail
