#pragma once

#include <fstream>
#include <nlohmann/json.hpp>

#include "firesteel/data/text/text_loader.h"
#include "tests/support/support.h"

namespace firesteel::testing {

using Ids = std::vector<int64_t>;
constexpr int64_t kPad = 0, kBegin = 1, kEnd = 2, kMask = 3, kA = 4, kB = 5, kC = 6, kAB = 30;
constexpr int64_t kNo = kIgnoredLabel;

inline std::filesystem::path written(const std::filesystem::path& path, std::string_view bytes) {
  std::filesystem::create_directories(path.parent_path());
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

/// A token for each letter, and one for "ab". An encoder's puts <s> and </s> around each text.
inline Tokenizer letters(bool is_encoder = false) {
  nlohmann::json file = R"({"model": {"type": "BPE", "vocab": {"ab": 30}, "merges": ["a b"]},
                            "decoder": {"type": "Fuse"}})"_json;
  int64_t id = 0;
  for (const char* token : {"<pad>", "<s>", "</s>", "<mask>"}) {
    file["added_tokens"].push_back({{"id", id},
                                    {"content", token},
                                    {"special", true},
                                    {"single_word", false},
                                    {"lstrip", false},
                                    {"rstrip", false},
                                    {"normalized", false}});
    file["model"]["vocab"][token] = id++;
  }
  for (char c = 'a'; c <= 'z'; ++c) file["model"]["vocab"][std::string(1, c)] = id++;
  file["model"]["vocab"]["\n"] = 31;
  if (is_encoder) {
    file["post_processor"] =
        R"({"type": "BertProcessing", "cls": ["<s>", 1], "sep": ["</s>", 2]})"_json;
  }
  const TemporaryFolder folder;
  written(folder / "tokenizer.json", file.dump());
  written(folder / "tokenizer_config.json",
          R"({"eos_token": "</s>", "pad_token": "<pad>", "cls_token": "<s>"})");
  return load_tokenizer(folder.path());
}

inline TextDataset dataset_of(std::string_view lines, const TextOptions& options = {},
                              bool is_encoder = false) {
  const TemporaryFolder folder;
  return {written(folder / "data.jsonl", lines), letters(is_encoder), options};
}

}  // namespace firesteel::testing
