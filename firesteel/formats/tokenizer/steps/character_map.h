#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace firesteel::detail::tokenizer {

/// SentencePiece's table of replacements, which a tokenizer.json calls Precompiled. It is the size
/// of a double-array trie, the trie, and the replacements, each of which ends with a zero.
class CharacterMap {
 public:
  explicit CharacterMap(std::string_view bytes);

  /// Refuses a result of more than `limit` bytes.
  std::string apply(std::string_view text, size_t limit) const;

 private:
  std::optional<std::string_view> replacement_of(std::string_view text) const;

  std::vector<uint32_t> units_;
  std::string replacements_;
};

}  // namespace firesteel::detail::tokenizer
