// Answers each line of JSON on stdin with one on stdout, for the tests in Python. With a path as
// its argument, it prints that file's records instead.

#include <ATen/core/Tensor.h>

#include <iostream>
#include <map>
#include <nlohmann/json.hpp>

#include "firesteel/data/text/chat.h"
#include "firesteel/data/text/text_loader.h"

namespace {

namespace fs = firesteel;
using Json = nlohmann::ordered_json;

fs::Value to_value(const Json& json) {
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_integer()) return json.get<int64_t>();
  if (json.is_number()) return json.get<double>();
  if (json.is_string()) return json.get<std::string>();
  if (json.is_null()) return {};
  fs::Value::List list;
  fs::Dict dict;
  for (const auto& [key, item] : json.items()) {
    if (json.is_array()) list.push_back(to_value(item));
    if (json.is_object()) dict[key] = to_value(item);
  }
  return json.is_array() ? fs::Value(list) : fs::Value(dict);
}

Json tensor_to_json(const at::Tensor& tensor) {
  if (tensor.dim() == 0) {
    return tensor.is_floating_point() ? Json(tensor.item<double>()) : Json(tensor.item<int64_t>());
  }
  Json rows = Json::array();
  for (const at::Tensor& row : tensor.unbind()) rows.push_back(tensor_to_json(row));
  return rows;
}

Json to_json(const fs::Value& value) {
  using enum fs::Value::Kind;
  if (value.kind() == boolean) return value.as<bool>();
  if (value.kind() == integer) return value.as<int64_t>();
  if (value.kind() == real) return value.as<double>();
  if (value.kind() == string) return value.as<std::string>();
  if (value.kind() == tensor) return tensor_to_json(value.as<at::Tensor>());
  if (value.is_null()) return nullptr;
  Json json = value.kind() == list ? Json::array() : Json::object();
  if (value.kind() == list) {
    for (const fs::Value& item : value.as<fs::Value::List>()) json.push_back(to_json(item));
  } else {
    for (const auto& [key, item] : value.as<fs::Dict>()) json[key] = to_json(item);
  }
  return json;
}

Json batches_of(const Json& request, const fs::Tokenizer& tokenizer) {
  std::optional<std::string> source;
  if (request.contains("template")) source = request["template"].get<std::string>();
  const fs::TextDataset dataset(
      fs::Records(to_value(request["records"]).as<std::vector<fs::Dict>>()), tokenizer,
      {.max_length = request.value("max_length", 512),
       .long_samples = request.value("truncate", false) ? fs::LongSamples::truncate
                                                        : fs::LongSamples::automatic,
       .chat_template = source});
  fs::TextLoader loader(dataset, {.batch_size = request.value("batch_size", 1),
                                  .keys = request.value("keys", std::vector<std::string>()),
                                  .lengths = request.value("lengths", std::vector<int64_t>()),
                                  .pack = request.value("pack", false),
                                  .decoder_start_id = 0});
  Json batches = Json::array();
  for (const fs::Dict& batch : loader) batches.push_back(to_json(batch));
  return batches;
}

Json answer(const Json& request) {
  static std::map<std::string, fs::Tokenizer> tokenizers;
  const std::string name = request["tokenizer"];
  if (!tokenizers.contains(name)) tokenizers.emplace(name, fs::load_tokenizer(name));
  if (request.contains("records")) return batches_of(request, tokenizers.at(name));
  return fs::apply_chat_template(
      tokenizers.at(name), to_value(request["messages"]).as<fs::Value::List>(),
      {.variables = to_value(request.value("variables", Json::object())).as<fs::Dict>(),
       .chat_template = request["template"].get<std::string>()});
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc > 1) {
    const fs::Records records = fs::read_records(argv[1], {.unit = fs::TextUnit::line});
    for (int64_t i = 0; i < records.size(); ++i) std::cout << to_json(records.get(i)) << '\n';
    return 0;
  }
  for (std::string line; std::getline(std::cin, line);) {
    Json result;
    try {
      result["result"] = answer(Json::parse(line));
    } catch (const fs::Error& error) {
      result = {{"error", error.what()}};
    }
    std::cout << result << '\n' << std::flush;
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
