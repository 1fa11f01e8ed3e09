#include "firesteel/formats/tokenizer/models/vocabulary.h"

#include <algorithm>

namespace firesteel::detail::tokenizer {

void TokenTable::add(const std::string& token, int64_t id) {
  if (token.size() > kMaxTokenBytes) {
    refuse("the token ", in_quotes(token), " has ", token.size(), " bytes; the limit is ",
           kMaxTokenBytes);
  }
  bytes_ += token.size();
  if (bytes_ > kMaxVocabularyBytes) {
    refuse("its tokens have more than ", kMaxVocabularyBytes, " bytes in all");
  }
  tokens_[id] = &ids_.insert_or_assign(token, static_cast<int32_t>(id)).first->first;
  ++count_;
  end_ = std::max(end_, id + 1);
}

void TokenTable::add_all(JsonSection& model) {
  const Dict& entries = model.at("vocab").as<Dict>(model.name_of("vocab"));
  ids_.reserve(entries.size());
  tokens_.reserve(entries.size());
  for (const auto& [token, id] : entries) add(token, whole_number(id, "each id in model.vocab"));
}

const std::string* TokenTable::token_of(int64_t id) const {
  const auto found = tokens_.find(id);
  return found == tokens_.end() ? nullptr : found->second;
}

int32_t TokenTable::unknown_id(const std::string& token, std::string_view text) const {
  const auto id = id_of(token);
  if (!id) {
    refuse("the vocabulary has neither ", in_quotes(text), " nor its unk_token ", in_quotes(token));
  }
  return *id;
}

std::optional<TokenIds> TokenTable::ids_of_bytes(std::string_view bytes) const {
  constexpr std::string_view kDigits = "0123456789ABCDEF";
  TokenIds ids;
  for (const unsigned char byte : bytes) {
    const auto id = id_of(std::string{'<', '0', 'x', kDigits[byte / 16], kDigits[byte % 16], '>'});
    if (!id) return std::nullopt;
    ids.push_back(*id);
  }
  return ids;
}

}  // namespace firesteel::detail::tokenizer
