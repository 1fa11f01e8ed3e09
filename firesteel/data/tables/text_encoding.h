#pragma once

#include <string>

namespace firesteel::detail {

/// A text file as UTF-8, with no byte-order mark and with lines that end in LF. It may be UTF-8,
/// UTF-16 with a byte-order mark, or Windows-1252. Refuses a binary file.
std::string decode_text(std::string bytes);

}  // namespace firesteel::detail
