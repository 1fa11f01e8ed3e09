#include "firesteel/formats/tokenizer/tokenizer.h"

#include <algorithm>

#include "firesteel/formats/tokenizer/parts.h"

namespace firesteel {
namespace {

// The stages give only the cause of a refusal.
template <class Work>
auto in_the_name_of(std::string_view who, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    detail::fail(who, error.what());
  }
}

detail::tokenizer::FramedIds framed_ids(std::string_view who,
                                        const detail::tokenizer::TokenizerParts& parts,
                                        std::initializer_list<std::string_view> texts,
                                        const EncodeOptions& options) {
  return in_the_name_of(who, [&] {
    std::vector<std::vector<int64_t>> ids;
    for (const std::string_view text : texts) ids.push_back(parts.ids_of(text));
    return parts.frame(std::move(ids), options);
  });
}

}  // namespace

Tokenizer::Tokenizer(std::shared_ptr<const detail::tokenizer::TokenizerParts> parts)
    : parts_(std::move(parts)) {}

std::vector<int64_t> Tokenizer::encode(std::string_view text, const EncodeOptions& options) const {
  return framed_ids("Tokenizer::encode", *parts_, {text}, options).ids;
}

std::vector<int64_t> Tokenizer::encode_pair(std::string_view first, std::string_view second,
                                            const EncodeOptions& options) const {
  return framed_ids("Tokenizer::encode_pair", *parts_, {first, second}, options).ids;
}

std::vector<int64_t> Tokenizer::type_ids(std::string_view first, std::string_view second,
                                         const EncodeOptions& options) const {
  return framed_ids("Tokenizer::type_ids", *parts_, {first, second}, options).types;
}

std::string Tokenizer::decode(const std::vector<int64_t>& tokens,
                              const DecodeOptions& options) const {
  return in_the_name_of("Tokenizer::decode", [&] {
    std::vector<std::string> texts;
    for (const int64_t id : tokens) {
      if (id < 0) detail::refuse("expected ids of 0 or more, got ", id);
      const std::string* token = parts_->added.form_of(id);
      if (token == nullptr) token = parts_->vocabulary.token_of(id);
      if (token == nullptr) continue;
      if (!options.skip_special_tokens || !parts_->added.is_special(*token))
        texts.push_back(*token);
    }
    return parts_->decode(std::move(texts));
  });
}

int64_t Tokenizer::size() const {
  return std::max(parts_->vocabulary.end(), parts_->added.table().end());
}

std::optional<int64_t> Tokenizer::token_to_id(std::string_view token) const {
  return parts_->id_of(token);
}

std::optional<std::string> Tokenizer::id_to_token(int64_t id) const {
  const std::string* token = parts_->added.table().token_of(id);
  if (token == nullptr) token = parts_->vocabulary.token_of(id);
  return token == nullptr ? std::nullopt : std::optional(*token);
}

std::optional<int64_t> Tokenizer::special_id(std::string_view role) const {
  const auto found = parts_->special_ids.find(role);
  return found == parts_->special_ids.end() ? std::nullopt : found->second;
}

std::optional<int64_t> Tokenizer::bos_id() const { return special_id("bos"); }
std::optional<int64_t> Tokenizer::eos_id() const { return special_id("eos"); }
std::optional<int64_t> Tokenizer::pad_id() const { return special_id("pad"); }
const std::vector<int64_t>& Tokenizer::prefix_ids() const { return parts_->frame.prefix(); }
const std::vector<int64_t>& Tokenizer::suffix_ids() const { return parts_->frame.suffix(); }
const std::optional<std::string>& Tokenizer::chat_template() const { return parts_->chat_template; }

}  // namespace firesteel
