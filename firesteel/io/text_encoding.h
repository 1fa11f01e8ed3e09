#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

namespace firesteel::detail {

/// A text file in this encoding as UTF-8, with no byte-order mark and with lines that end in LF.
/// Refuses a binary file, and one of more than `limit` bytes.
std::string read_text(const std::filesystem::path& path, const std::string& encoding,
                      uint64_t limit);

/// The text in Unicode's composed form, NFC, in which texts that look the same are equal.
std::string composed(std::string text);

/// The text without differences of case or of width, such as full-width letters have.
std::string folded(std::string_view text);

/// `folded(text)`, without spaces around it or periods after it: a word, however it was typed.
std::string folded_word(std::string_view text);

}  // namespace firesteel::detail
