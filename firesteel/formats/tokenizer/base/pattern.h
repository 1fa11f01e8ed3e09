#pragma once

// Finds what a tokenizer.json asks to be found in a text, which is valid UTF-8.

#include <c10/util/FunctionRef.h>

#include "firesteel/formats/tokenizer/base/section.h"

namespace firesteel::detail::tokenizer {

using OnMatch = c10::function_ref<void(size_t start, size_t end)>;
/// Reports each match in a text, from left to right. Several threads may call one at once.
using Finder = std::function<void(std::string_view text, OnMatch found)>;

Finder literal_finder(std::string wanted);
/// `pattern` is in the dialect of a tokenizer.json.
Finder regex_finder(const std::string& pattern);
/// For each character that is `wanted`.
Finder character_finder(bool (*wanted)(char32_t));
/// From the setting `pattern` of a step.
Finder read_finder(JsonSection& step);

/// Whether the one character is a letter, a mark, a digit or a joiner.
bool is_word_character(std::string_view character);
/// For each run of such characters, and each run of others that are not white space.
Finder word_finder();

/// `text` with `content` for each match. Refuses a result of more than `limit` bytes.
std::string replaced(std::string_view text, const Finder& find, std::string_view content,
                     size_t limit);

/// The most that the steps of a tokenizer may make of a text of `size` bytes.
constexpr size_t most_growth(size_t size) { return 64 * size + 256; }
void check_growth(size_t size, size_t limit);

}  // namespace firesteel::detail::tokenizer
