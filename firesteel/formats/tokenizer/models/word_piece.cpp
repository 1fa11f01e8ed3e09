// WordPiece takes the longest token that fits, again and again.

#include <algorithm>

#include "firesteel/formats/tokenizer/models/model.h"

namespace firesteel::detail::tokenizer {
namespace {

class WordPieceEncoder {
 public:
  WordPieceEncoder(JsonSection& model, const TokenTable& table)
      : table_(&table),
        trie_(table.trie()),
        unknown_(model.text("unk_token")),
        most_characters_(model.number("max_input_chars_per_word", 100, INT64_MAX)) {
    for (const char byte : model.text("continuing_subword_prefix", "##")) {
      if (after_prefix_) after_prefix_ = trie_.child(*after_prefix_, byte);
    }
  }

  void operator()(std::string_view word, TokenIds& ids) const {
    const size_t before = ids.size();
    const auto begins_character = [](char byte) { return (byte & 0xC0) != 0x80; };
    if (std::ranges::count_if(word, begins_character) <= most_characters_ && spell(word, ids))
      return;
    ids.resize(before);
    ids.push_back(table_->unknown_id(unknown_, word));
  }

 private:
  bool spell(std::string_view word, TokenIds& ids) const {
    for (std::optional<uint32_t> node = 0; node && !word.empty(); node = after_prefix_) {
      const auto [length, id] = trie_.longest_prefix(word, *node);
      if (length == 0) break;
      ids.push_back(id);
      word.remove_prefix(length);
    }
    return word.empty();
  }

  const TokenTable* table_;
  TokenTrie trie_;
  std::string unknown_;
  int64_t most_characters_;
  std::optional<uint32_t> after_prefix_ = 0;  // The node under which tokens go on with a word.
};

}  // namespace

WordEncoder read_word_piece(JsonSection& model, TokenTable& table) {
  table.add_all(model);
  return WordPieceEncoder(model, table);
}

}  // namespace firesteel::detail::tokenizer
