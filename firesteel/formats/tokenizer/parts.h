#pragma once

#include <map>

#include "firesteel/formats/tokenizer/added_tokens.h"
#include "firesteel/formats/tokenizer/framing.h"
#include "firesteel/formats/tokenizer/models/model.h"
#include "firesteel/formats/tokenizer/steps/decoder.h"

namespace firesteel::detail::tokenizer {

/// All that a tokenizer knows. Nothing changes it once it is loaded.
struct TokenizerParts {
  /// From the text of a tokenizer.json.
  static std::shared_ptr<TokenizerParts> read(std::string_view json);
  explicit TokenizerParts(JsonSection& file);

  /// The ids of one text, before the framing.
  TokenIds ids_of(std::string_view text) const;
  std::optional<int64_t> id_of(std::string_view token) const;

  TokenTable vocabulary;
  WordEncoder encode_word;
  TextNormalizer normalize;
  AddedTokens added;
  PreTokenizer pre_tokenize;
  Framing frame;
  TokenDecoder decode;

  // From the files beside the tokenizer.json.
  std::map<std::string, std::optional<int64_t>, std::less<>> special_ids;  ///< By role.
  std::optional<std::string> chat_template;
};

}  // namespace firesteel::detail::tokenizer
