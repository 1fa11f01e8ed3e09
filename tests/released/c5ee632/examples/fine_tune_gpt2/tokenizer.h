#pragma once

#include <c10/util/Exception.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <filesystem>
#include <fstream>
#include <string>
#include <unordered_map>
#include <vector>

/// GPT-2's byte-pair encoding. It takes every character outside ASCII for a letter, so it may cut
/// such text at other places than the original does.
class Tokenizer {
 public:
  /// The tokens are the 256 bytes, then one for each line of merges.txt, then the end of a text.
  explicit Tokenizer(const std::filesystem::path& merges) {
    // That file writes a printable byte as itself, and the others as the characters from 256 on.
    int spare = 256;
    for (const bool printable : {true, false}) {
      for (int byte = 0; byte < 256; ++byte) {
        if (printable != ((byte > 32 && byte < 127) || (byte > 160 && byte != 173))) continue;
        symbols_[byte] = utf8(printable ? byte : spare++);
        tokens_.emplace(symbols_[byte], tokens_.size());
      }
    }
    std::ifstream file(merges);
    std::string left, right;
    std::getline(file, left);
    TORCH_CHECK(left.starts_with("#version"), "expected ", merges, " to start with '#version'");
    while (file >> left >> right) {
      ranks_.emplace(c10::str(left, ' ', right), ranks_.size());
      tokens_.emplace(left + right, tokens_.size());
    }
  }

  int64_t end_of_text() const { return std::ssize(tokens_); }

  std::vector<int64_t> encode(std::string_view text) const {
    std::vector<int64_t> encoded;
    while (!text.empty()) {
      std::vector<std::string> parts;
      for (const unsigned char byte : text.substr(0, word_length(text)))
        parts.push_back(symbols_[byte]);
      text.remove_prefix(parts.size());
      while (merge_best_pair(parts)) {
      }
      for (const std::string& part : parts) encoded.push_back(tokens_.at(part));
    }
    return encoded;
  }

 private:
  enum class Kind { letter, digit, space, other };

  static std::string utf8(int code) {
    if (code < 128) return {static_cast<char>(code)};
    return {static_cast<char>(0xc0 | (code >> 6)), static_cast<char>(0x80 | (code & 63))};
  }

  static Kind kind_of(unsigned char c) {
    if (c > 127 || std::isalpha(c) != 0) return Kind::letter;
    if (std::isdigit(c) != 0) return Kind::digit;
    return std::isspace(c) != 0 ? Kind::space : Kind::other;
  }

  // A word is a contraction, or a run of one kind with perhaps a space before it.
  static size_t word_length(std::string_view text) {
    for (const std::string_view ending : {"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"}) {
      if (text.starts_with(ending)) return ending.size();
    }
    size_t end = text.size() > 1 && text[0] == ' ' ? 1 : 0;
    const Kind kind = kind_of(text[end]);
    while (end < text.size() && kind_of(text[end]) == kind) ++end;
    return kind == Kind::space && end > 1 && end < text.size() ? end - 1 : end;
  }

  bool merge_best_pair(std::vector<std::string>& parts) const {
    std::pair<size_t, size_t> best(ranks_.size(), 0);
    for (size_t i = 1; i < parts.size(); ++i) {
      const auto rank = ranks_.find(parts[i - 1] + ' ' + parts[i]);
      if (rank != ranks_.end()) best = std::min(best, {rank->second, i});
    }
    if (best.second == 0) return false;
    parts[best.second - 1] += parts[best.second];
    parts.erase(parts.begin() + best.second);
    return true;
  }

  std::array<std::string, 256> symbols_;
  std::unordered_map<std::string, int64_t> tokens_;
  std::unordered_map<std::string, size_t> ranks_;
};
