#include "firesteel/formats/tokenizer/parts.h"

#include "firesteel/formats/tokenizer/base/unicode.h"
#include "firesteel/io/json.h"

namespace firesteel::detail::tokenizer {

std::shared_ptr<TokenizerParts> TokenizerParts::read(std::string_view json) {
  const Value root = parse_json(json);
  JsonSection file(root, "");
  file.choice("version", {"1.0"}, "1.0");
  if (file.find("model") == nullptr) refuse("it has no 'model', so it is not a tokenizer.json");
  auto parts = std::make_shared<TokenizerParts>(file);
  file.finish();
  return parts;
}

TokenizerParts::TokenizerParts(JsonSection& file)
    : encode_word(read_word_encoder(file, vocabulary)),
      normalize(file),
      added(file, vocabulary, normalize),
      pre_tokenize(file),
      frame(file),
      decode(file) {}

TokenIds TokenizerParts::ids_of(std::string_view text) const {
  if (const size_t valid = valid_length(text); valid < text.size()) {
    refuse("expected text in UTF-8, got the byte 0x", std::hex, text[valid] & 0xFF, std::dec,
           " at offset ", valid, "; convert the text from its encoding first");
  }
  TokenIds ids;
  added.cut({text, /*is_first=*/true}, /*normalized=*/false, ids, [&](TextPiece raw) {
    const NormalText normal = normalize(raw.text, raw.is_first);
    added.cut({normal.text, normal.is_first}, /*normalized=*/true, ids, [&](TextPiece piece) {
      pre_tokenize(piece, [&](TextPiece word) { encode_word(word.text, ids); });
    });
  });
  return ids;
}

std::optional<int64_t> TokenizerParts::id_of(std::string_view token) const {
  const auto id = added.table().id_of(token);
  return id ? id : vocabulary.id_of(token);
}

}  // namespace firesteel::detail::tokenizer
