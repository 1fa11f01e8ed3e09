#pragma once

#include <array>
#include <unordered_set>

#include "firesteel/formats/tokenizer/models/vocabulary.h"
#include "firesteel/formats/tokenizer/steps/normalizer.h"
#include "firesteel/formats/tokenizer/steps/pre_tokenizer.h"

namespace firesteel::detail::tokenizer {

/// The tokens that are found in a text before it is cut into words, such as <|endoftext|>.
class AddedTokens {
 public:
  AddedTokens(JsonSection& file, const TokenTable& vocabulary, const TextNormalizer& normalize);

  /// Appends the ids of the tokens in `piece` to `ids`, and calls `between` for the text around
  /// them. Some are looked for in the user's text, and the others once it is `normalized`.
  void cut(TextPiece piece, bool normalized, TokenIds& ids, OnPiece between) const;

  const TokenTable& table() const { return table_; }
  /// The token as it is looked for and decoded, or null if the id is not one of these.
  const std::string* form_of(int64_t id) const;
  bool is_special(const std::string& token) const { return special_.contains(token); }

 private:
  struct Added {
    std::string form;
    bool normalized;
    bool single_word;
    bool strip_left;
    bool strip_right;
  };

  TokenTable table_;
  std::unordered_map<int64_t, Added> added_;
  std::unordered_set<std::string> special_;
  std::array<TokenTrie, 2> tries_;  // By `normalized`.
};

}  // namespace firesteel::detail::tokenizer
