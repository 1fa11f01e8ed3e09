#pragma once

#include <string>
#include <string_view>

namespace firesteel::detail {

/// As RFC 4648 has it, with padding. Neither libcurl nor libmd exports an encoder.
std::string base64(std::string_view bytes);

}  // namespace firesteel::detail
