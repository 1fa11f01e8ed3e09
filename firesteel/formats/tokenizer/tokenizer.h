#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "firesteel/core/api.h"
#include "firesteel/formats/hub/hub.h"

namespace firesteel {

namespace detail::tokenizer {
struct TokenizerParts;
}

struct EncodeOptions {
  /// Puts the model's special tokens around the text, such as BERT's [CLS] and [SEP].
  bool special_tokens = true;
  /// Cuts and pads the result if the tokenizer.json says so, as the `tokenizers` package does. Few
  /// files do. Turn it off to get all the tokens of a text, and only those, from any file.
  bool truncate_and_pad = true;
};

struct DecodeOptions {
  /// Leaves out the tokens that the file marks as special, such as [CLS] and <|endoftext|>.
  bool skip_special_tokens = true;
};

/// Turns text into a model's token ids, and back. Get one from `load_tokenizer`. A copy is cheap,
/// and several threads may use one tokenizer at once.
class FIRESTEEL_API Tokenizer {
 public:
  explicit Tokenizer(std::shared_ptr<const detail::tokenizer::TokenizerParts> parts);

  /// The ids of a UTF-8 text. Throws if the text is not valid UTF-8.
  std::vector<int64_t> encode(std::string_view text, const EncodeOptions& options = {}) const;
  /// The ids of two texts as one input, such as a question and its passage.
  std::vector<int64_t> encode_pair(std::string_view first, std::string_view second,
                                   const EncodeOptions& options = {}) const;
  /// For each id of `encode_pair`, the part that it belongs to: BERT's `token_type_ids`.
  std::vector<int64_t> type_ids(std::string_view first, std::string_view second,
                                const EncodeOptions& options = {}) const;

  /// The text of some ids, as valid UTF-8. Throws on a negative id, and passes over one that has no
  /// token, since many models have more outputs than tokens.
  std::string decode(const std::vector<int64_t>& tokens, const DecodeOptions& options = {}) const;

  /// The highest id plus one: the rows that an embedding needs.
  int64_t size() const;
  /// The id of a token, spelled as in the file, if there is such a token.
  std::optional<int64_t> token_to_id(std::string_view token) const;
  /// The token of an id, spelled as in the file, if there is such a token.
  std::optional<std::string> id_to_token(int64_t id) const;

  /// The token that begins a text, if the model's files name one.
  std::optional<int64_t> bos_id() const;
  /// The token that ends a text, if the model's files name one.
  std::optional<int64_t> eos_id() const;
  /// The token that pads a batch, if the model's files name one.
  std::optional<int64_t> pad_id() const;
  /// The same for any of the roles "bos", "eos", "pad", "unk", "sep", "cls" and "mask".
  std::optional<int64_t> special_id(std::string_view role) const;

  /// The special tokens that `encode` puts before a text. There may be none.
  const std::vector<int64_t>& prefix_ids() const;
  /// The special tokens that `encode` puts after a text. There may be none.
  const std::vector<int64_t>& suffix_ids() const;

  /// The source of the model's Jinja template for chats, if it has one.
  const std::optional<std::string>& chat_template() const;

 private:
  std::shared_ptr<const detail::tokenizer::TokenizerParts> parts_;
};

/// Reads a tokenizer in the format of Hugging Face's `tokenizers` package. `source` is a name on
/// the hub, such as "openai-community/gpt2", a folder with a tokenizer.json, or that file. Throws
/// if the file has a part that Firesteel does not know, and names it.
FIRESTEEL_API Tokenizer load_tokenizer(const std::string& source, const HubOptions& options = {});

}  // namespace firesteel
