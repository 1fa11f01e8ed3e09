#pragma once

// The limits on what is read from outside, and the words with which the rest is refused.

#include <cstdint>
#include <string>
#include <vector>

#include "firesteel/core/error.h"

namespace firesteel::detail {

constexpr uint64_t kMaxHeaderBytes = 100'000'000;  // Of JSON or a pickle; safetensors' own limit.
constexpr size_t kMaxValues = 5'000'000;           // In one header.
constexpr size_t kMaxNesting = 64;
constexpr size_t kMaxDimensions = 64;

/// Throws an Error that gives only the cause; `reading` adds the file's name.
template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void refuse(const Parts&... parts) {
  throw Error(concat(parts...));
}

/// Text from a file, fit for a message: in quotes, short, and with no control characters.
std::string in_quotes(std::string_view text);
/// The first few items with commas between them, and the number of the rest.
std::string short_list(const std::vector<std::string>& items);
std::string quoted_list(std::vector<std::string> items);

}  // namespace firesteel::detail
