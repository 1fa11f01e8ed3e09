// Lets the Python tests use a tokenizer. It answers each line of JSON with one.

#include <iostream>
#include <nlohmann/json.hpp>

#include "firesteel/formats/tokenizer/tokenizer.h"

namespace fs = firesteel;
using Json = nlohmann::json;

namespace {

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json answer(const Json& call, std::optional<fs::Tokenizer>& tokenizer) {
  if (call.contains("load")) {
    tokenizer = fs::load_tokenizer(call["load"], {.revision = call.value("revision", "main")});
    return {{"size", tokenizer->size()},
            {"bos", or_null(tokenizer->bos_id())},
            {"eos", or_null(tokenizer->eos_id())},
            {"pad", or_null(tokenizer->pad_id())},
            {"prefix", tokenizer->prefix_ids()},
            {"suffix", tokenizer->suffix_ids()},
            {"chat_template", or_null(tokenizer->chat_template())}};
  }
  const bool special = call.value("special", true);
  if (call.contains("ids")) {
    return tokenizer.value().decode(call["ids"], {.skip_special_tokens = !special});
  }
  const fs::EncodeOptions options{.special_tokens = special};
  const std::string text = call.at("text");
  if (!call.contains("second")) return tokenizer.value().encode(text, options);
  const std::string second = call["second"];
  return {tokenizer.value().encode_pair(text, second, options),
          tokenizer->type_ids(text, second, options)};
}

}  // namespace

int main() {
  std::ios::sync_with_stdio(false);
  std::optional<fs::Tokenizer> tokenizer;
  for (std::string line; std::getline(std::cin, line);) {
    Json reply;
    try {
      reply["value"] = answer(Json::parse(line), tokenizer);
    } catch (const std::runtime_error& error) {
      reply = {{"error", error.what()}};
    }
    std::cout << reply.dump() << '\n' << std::flush;
  }
}
