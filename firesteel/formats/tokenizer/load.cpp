// Finds a tokenizer.json, and reads what Transformers keeps in the files beside it.

#include <map>

#include "firesteel/formats/hub/optional_file.h"
#include "firesteel/formats/tokenizer/base/pattern.h"
#include "firesteel/formats/tokenizer/base/unicode.h"
#include "firesteel/formats/tokenizer/parts.h"
#include "firesteel/io/input_file.h"
#include "firesteel/io/json.h"

namespace firesteel {
namespace detail::tokenizer {
namespace {

namespace files = std::filesystem;

std::string read_utf8(const files::path& path) {
  std::string text = InputFile(path).read_all(kMaxHeaderBytes);
  if (text.starts_with("version https://git-lfs")) {
    refuse("it is only Git LFS's pointer to the file; run `git lfs pull`");
  }
  if (valid_length(text) < text.size() || text.find('\0') != text.npos) {
    refuse("it is not text in UTF-8. A tokenizer.json is, and SentencePiece's own model is not");
  }
  if (text.starts_with("\uFEFF")) text.erase(0, 3);
  return text;
}

// Python writes NaN and Infinity, which JSON does not have. No setting that is read here has them.
std::string with_finite_numbers(std::string json) {
  bool in_string = false;
  for (size_t i = 0; i < json.size(); ++i) {
    if (json[i] == '"') in_string = !in_string;
    if (in_string) {
      if (json[i] == '\\') ++i;
    } else if (json.compare(i, 3, "NaN") == 0 || json.compare(i, 8, "Infinity") == 0) {
      const size_t length = json[i] == 'N' ? 3 : 8;
      json.replace(i, length, std::string(length, ' ').replace(0, 1, "0"));
    }
  }
  return json;
}

/// The files beside a tokenizer.json. Each is fetched when it is first needed.
class FilesBeside {
 public:
  FilesBeside(std::string model, HubOptions options, const TokenizerParts& parts)
      : model_(std::move(model)), options_(std::move(options)), parts_(parts) {}

  /// `role` is one of those of `Tokenizer::special_id`.
  std::optional<int64_t> id_of(const std::string& role) {
    // Transformers prefers the map, unless the settings are new enough to list the added tokens.
    const bool is_new = settings(kSettings).values.contains("added_tokens_decoder");
    for (const char* name : {is_new ? kSettings : kMap, is_new ? kMap : kSettings}) {
      const SettingsFile& file = settings(name);
      if (const Value* token = file.values.find(role + "_token")) {
        return reading(file.path, [&] { return id_of_token(*token, role + "_token"); });
      }
    }
    const Value* id = settings("config.json").values.find(role + "_token_id");
    if (id != nullptr && id->kind() == Value::Kind::list && !id->as<Value::List>().empty()) {
      id = &id->as<Value::List>().front();
    }
    if (id == nullptr || id->kind() != Value::Kind::integer) return std::nullopt;
    const auto number = id->as<int64_t>();
    const bool is_token =
        parts_.vocabulary.token_of(number) != nullptr || parts_.added.form_of(number) != nullptr;
    return is_token ? std::optional(number) : std::nullopt;
  }

  std::optional<std::string> chat_template() {
    if (const auto path = optional_pretrained_file(model_, "chat_template.jinja", options_)) {
      const std::string text = reading(*path, [&] { return read_utf8(*path); });
      return replaced(text, literal_finder("\r\n"), "\n", SIZE_MAX);
    }
    const SettingsFile& file = settings(kSettings);
    const Value* given = file.values.find("chat_template");
    if (given == nullptr || given->is_null()) return std::nullopt;
    return reading(file.path, [&]() -> std::optional<std::string> {
      if (given->kind() != Value::Kind::list) return given->as<std::string>("chat_template");
      for (const Value& item : given->as<Value::List>()) {
        const Dict& named = item.as<Dict>("each chat_template");
        if (named.get<std::string>("name") == "default") return named.get<std::string>("template");
      }
      return std::nullopt;
    });
  }

 private:
  static constexpr const char* kSettings = "tokenizer_config.json";
  static constexpr const char* kMap = "special_tokens_map.json";

  struct SettingsFile {
    files::path path;
    Dict values;  // Empty if there is no such file.
  };

  const SettingsFile& settings(const std::string& name) {
    const auto [entry, is_new] = read_.try_emplace(name);
    SettingsFile& file = entry->second;
    if (const auto path =
            is_new ? optional_pretrained_file(model_, name, options_) : std::nullopt) {
      file.path = *path;
      file.values = reading(*path, [&]() -> Dict {
        return parse_json(with_finite_numbers(read_utf8(*path))).as<Dict>("its JSON");
      });
    }
    return file;
  }

  std::optional<int64_t> id_of_token(const Value& token, const std::string& name) const {
    if (token.is_null()) return std::nullopt;
    const Value& text = token.kind() == Value::Kind::dict ? token.as<Dict>().at("content") : token;
    return parts_.id_of(text.as<std::string>(name));
  }

  std::string model_;
  HubOptions options_;
  const TokenizerParts& parts_;
  std::map<std::string, SettingsFile> read_;
};

}  // namespace
}  // namespace detail::tokenizer

Tokenizer load_tokenizer(const std::string& source, const HubOptions& options) {
  namespace files = std::filesystem;
  namespace tokenizer = detail::tokenizer;
  std::error_code ignored;
  const bool is_file = !files::is_directory(source, ignored) &&
                       (files::exists(source, ignored) || source.ends_with(".json"));
  const files::path path =
      is_file ? files::path(source) : pretrained_file(source, "tokenizer.json", options);
  const auto parts = detail::reading(
      path, [&] { return tokenizer::TokenizerParts::read(tokenizer::read_utf8(path)); });
  // A file with another name may share its folder with the settings of some other model.
  if (path.filename() == "tokenizer.json") {
    tokenizer::FilesBeside beside(is_file ? files::absolute(path).parent_path().string() : source,
                                  options, *parts);
    for (const char* role : {"bos", "eos", "pad", "unk", "sep", "cls", "mask"})
      parts->special_ids[role] = beside.id_of(role);
    parts->chat_template = beside.chat_template();
  }
  if (!parts->special_ids["pad"]) parts->special_ids["pad"] = parts->frame.pad_id();
  return Tokenizer(parts);
}

}  // namespace firesteel
