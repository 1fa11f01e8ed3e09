#pragma once

// Where a place in a text falls among its tokens.

#include <span>

#include "firesteel/formats/tokenizer/tokenizer.h"

namespace firesteel::detail {

/// All the tokens of `text`, and no others.
std::vector<int64_t> bare_tokens(const Tokenizer& tokenizer, std::string_view text);

struct TokenBoundary {
  /// The tokens that lie wholly before the place.
  size_t before;
  /// Whether the next token has text from both sides of it.
  bool is_spanned;
};

/// Where `head` ends among the `tokens` of a text that begins with it.
TokenBoundary boundary_after(const Tokenizer& tokenizer, std::string_view head,
                             std::span<const int64_t> tokens);

}  // namespace firesteel::detail
