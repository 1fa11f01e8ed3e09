#include "firesteel/formats/tokenizer/models/model.h"

namespace firesteel::detail::tokenizer {
namespace {

WordEncoder read_word_level(JsonSection& model, TokenTable& table) {
  table.add_all(model);
  return [&table, unknown = model.text("unk_token")](std::string_view word, TokenIds& ids) {
    const auto id = table.id_of(word);
    ids.push_back(id ? *id : table.unknown_id(unknown, word));
  };
}

// Early files, GPT-2's and BERT's among them, do not name the type.
std::string type_of_model(JsonSection& model) {
  if (model.find("type") != nullptr) return model.text("type");
  if (model.find("merges") != nullptr) return "BPE";
  if (model.at("vocab").kind() == Value::Kind::list) return "Unigram";
  return model.find("max_input_chars_per_word") != nullptr ? "WordPiece" : "WordLevel";
}

}  // namespace

WordEncoder read_word_encoder(JsonSection& file, TokenTable& table) {
  JsonSection model = file.section("model");
  const std::string type = type_of_model(model);
  const auto read = type == "BPE"         ? read_bpe
                    : type == "WordPiece" ? read_word_piece
                    : type == "Unigram"   ? read_unigram
                    : type == "WordLevel" ? read_word_level
                                          : nullptr;
  if (read == nullptr) model.refuse_type(type);
  WordEncoder encoder = read(model, table);
  model.ignore({"vocab_size"});
  model.finish();
  return encoder;
}

}  // namespace firesteel::detail::tokenizer
