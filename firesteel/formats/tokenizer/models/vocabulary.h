#pragma once

#include <unordered_map>

#include "firesteel/formats/tokenizer/base/section.h"
#include "firesteel/formats/tokenizer/base/trie.h"

namespace firesteel::detail::tokenizer {

using TokenIds = std::vector<int64_t>;

/// Tokens and their ids. Where either is given twice, the last one counts.
class TokenTable {
 public:
  TokenTable() = default;
  TokenTable(const TokenTable&) = delete;
  TokenTable& operator=(const TokenTable&) = delete;

  void add(const std::string& token, int64_t id);
  /// Adds the setting `vocab`, which gives each token's id.
  void add_all(JsonSection& model);

  std::optional<int32_t> id_of(std::string_view token) const {
    const auto found = ids_.find(token);
    return found == ids_.end() ? std::nullopt : std::optional(found->second);
  }
  /// Null if the id has no token.
  const std::string* token_of(int64_t id) const;
  /// The id of the token for unknown text. Refuses `text` if the table lacks that token.
  int32_t unknown_id(const std::string& token, std::string_view text) const;
  /// The ids of <0x00> and its like for each of `bytes`, if it has them all.
  std::optional<TokenIds> ids_of_bytes(std::string_view bytes) const;

  /// The calls of `add` so far.
  int64_t count() const { return count_; }
  /// The highest id plus one.
  int64_t end() const { return end_; }
  TokenTrie trie() const { return TokenTrie({ids_.begin(), ids_.end()}); }

 private:
  struct ViewHash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  std::unordered_map<std::string, int32_t, ViewHash, std::equal_to<>> ids_;
  std::unordered_map<int64_t, const std::string*> tokens_;
  size_t bytes_ = 0;
  int64_t count_ = 0;
  int64_t end_ = 0;
};

}  // namespace firesteel::detail::tokenizer
