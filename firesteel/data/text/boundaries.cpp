#include "firesteel/data/text/boundaries.h"

#include <algorithm>

namespace firesteel::detail {

std::vector<int64_t> bare_tokens(const Tokenizer& tokenizer, std::string_view text) {
  return tokenizer.encode(text, {.special_tokens = false, .truncate_and_pad = false});
}

// What follows the head can change how its end is cut, and not only by a token that spans both:
// GPT-2 has one token for "\n\n" at the end of a text, and two before a word. So from where the
// tokens differ, their texts are compared.
TokenBoundary boundary_after(const Tokenizer& tokenizer, std::string_view head,
                             std::span<const int64_t> tokens) {
  constexpr size_t kLeadIn = 4;  // Enough for a whole character, and for a decoder's first space.
  constexpr size_t kFarthest = 32;
  const std::vector<int64_t> own = bare_tokens(tokenizer, head);
  const size_t same = std::ranges::mismatch(own, tokens).in1 - own.begin();
  if (same == own.size()) return {same, false};

  const size_t from = same - std::min(same, kLeadIn);
  const auto text_of = [&](std::span<const int64_t> part) {
    return tokenizer.decode({part.begin(), part.end()}, {.skip_special_tokens = false});
  };
  const std::string tail = text_of(std::span(own).subspan(from));
  TokenBoundary boundary{same, same < tokens.size()};
  for (size_t end = same + 1; end <= std::min(tokens.size(), same + kFarthest); ++end) {
    const std::string text = text_of(tokens.subspan(from, end - from));
    if (text == tail) return {end, false};
    if (tail.starts_with(text)) {
      boundary = {end, end < tokens.size()};
    } else if (!text.ends_with("\ufffd")) {  // Which is a character that the next token completes.
      break;
    }
  }
  return boundary;
}

}  // namespace firesteel::detail
