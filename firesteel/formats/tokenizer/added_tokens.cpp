#include "firesteel/formats/tokenizer/added_tokens.h"

#include <algorithm>

#include "firesteel/formats/tokenizer/base/pattern.h"
#include "firesteel/formats/tokenizer/base/unicode.h"

namespace firesteel::detail::tokenizer {
namespace {

bool touches_word(std::string_view text, size_t start, size_t end) {
  const size_t before = start > 0 ? code_point_before(text, start).bytes : 0;
  const size_t after = end < text.size() ? code_point_at(text, end).bytes : 0;
  return is_word_character(text.substr(start - before, before)) ||
         is_word_character(text.substr(end, after));
}

}  // namespace

AddedTokens::AddedTokens(JsonSection& file, const TokenTable& vocabulary,
                         const TextNormalizer& normalize) {
  if (file.find("added_tokens") == nullptr) return;
  int64_t next_id = vocabulary.count();
  size_t bytes = 0;
  for (const Value& item : file.list("added_tokens")) {
    JsonSection token(item, "added_tokens[]");
    token.ignore({"id"});  // The package numbers new tokens in their order, whatever this says.
    const std::string content = token.text("content");
    const bool special = token.flag("special", false);
    const bool normalized = token.flag("normalized", !special);
    Added added{.form = normalized ? normalize(content, /*is_first=*/true).text : content,
                .normalized = normalized,
                .single_word = token.flag("single_word", false),
                .strip_left = token.flag("lstrip", false),
                .strip_right = token.flag("rstrip", false)};
    token.finish();
    if (content.empty()) continue;
    bytes += added.form.size();
    if (added.form.size() > kMaxTokenBytes || bytes > kMaxVocabularyBytes) {
      refuse("its added tokens are longer than ", kMaxTokenBytes, " bytes each or ",
             kMaxVocabularyBytes, " in all, once they are normalized");
    }
    auto known = table_.id_of(content);
    if (!known) known = vocabulary.id_of(content);
    const int64_t id = known ? *known : next_id++;
    table_.add(content, id);
    added_.insert_or_assign(id, std::move(added));
    if (special) special_.insert(content);
  }
  std::array<std::vector<TokenTrie::Key>, 2> keys;
  for (const auto& [id, added] : added_) keys[added.normalized].emplace_back(added.form, id);
  for (size_t i = 0; i < keys.size(); ++i) {
    std::ranges::sort(keys[i]);  // Of two tokens with one form, the higher id is always taken.
    tries_[i] = TokenTrie(std::move(keys[i]));
  }
}

void AddedTokens::cut(TextPiece piece, bool normalized, TokenIds& ids, OnPiece between) const {
  const TokenTrie& trie = tries_[normalized];
  const std::string_view text = piece.text;
  size_t done = 0;
  size_t spaces_end = 0;  // Kept, so that a long run of spaces is read once.
  const auto pass_on_until = [&](size_t end) {
    if (done < end) between({text.substr(done, end - done), piece.is_first && done == 0});
  };
  for (size_t at = 0; at < text.size() && !trie.empty();) {
    const auto [length, id] = trie.longest_prefix(text.substr(at));
    size_t start = at;
    at += std::max<size_t>(length, 1);
    if (length == 0) continue;
    const Added& token = added_.at(id);
    if (token.single_word && touches_word(text, start, at)) continue;
    if (token.strip_left) {
      start = done + before_last_spaces(text.substr(done, std::max(start, done) - done));
    }
    if (token.strip_right) spaces_end = after_spaces(text, std::max(at, spaces_end));
    const size_t end = token.strip_right ? spaces_end : at;
    pass_on_until(start);
    if (start < end) ids.push_back(id);
    done = end;
  }
  pass_on_until(text.size());
}

const std::string* AddedTokens::form_of(int64_t id) const {
  const auto found = added_.find(id);
  return found == added_.end() ? nullptr : &found->second.form;
}

}  // namespace firesteel::detail::tokenizer
