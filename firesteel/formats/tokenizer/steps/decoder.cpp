#include "firesteel/formats/tokenizer/steps/decoder.h"

#include <algorithm>
#include <charconv>

#include "firesteel/formats/tokenizer/base/pattern.h"
#include "firesteel/formats/tokenizer/base/unicode.h"
#include "firesteel/formats/tokenizer/steps/byte_alphabet.h"
#include "firesteel/formats/tokenizer/steps/pre_tokenizer.h"

namespace firesteel::detail::tokenizer {
namespace {

using TokenTexts = std::vector<std::string>;
using DecodeStep = std::function<void(TokenTexts&, size_t)>;

std::string glued(const TokenTexts& tokens, std::string_view separator = "") {
  std::string text;
  for (size_t i = 0; i < tokens.size(); ++i) text.append(i > 0 ? separator : "").append(tokens[i]);
  return text;
}

// `from` is not empty, and `to` is no longer than it.
void shorten(std::string& token, const std::string& from, std::string_view to) {
  if (token.find(from) != token.npos) token = replaced(token, literal_finder(from), to, SIZE_MAX);
}

std::string read_marker(JsonSection& step, std::string_view key) {
  std::string marker = step.text(key);
  if (marker.empty()) refuse(step.name_of(key), " is empty");
  return marker;
}

// Takes the spaces from before punctuation and English contractions.
void tidy_spaces(std::string& token) {
  static const std::pair<std::string, std::string_view> kChanges[] = {
      {" .", "."},   {" ?", "?"},     {" !", "!"},    {" ,", ","},
      {" ' ", "'"},  {" n't", "n't"}, {" 'm", "'m"},  {" do not", " don't"},
      {" 's", "'s"}, {" 've", "'ve"}, {" 're", "'re"}};
  for (const auto& [from, to] : kChanges) shorten(token, from, to);
}

void decode_byte_level(TokenTexts& tokens, size_t /*limit*/) {
  std::string bytes;
  for (const std::string& token : tokens) bytes += from_byte_alphabet(token).value_or(token);
  tokens = {repaired(bytes)};
}

// The byte of a token such as <0x0A>.
std::optional<char> byte_in(std::string_view token) {
  if (token.size() != 6 || !token.starts_with("<0x") || token[5] != '>') return {};
  unsigned char byte = 0;
  if (std::from_chars(&token[3], &token[5], byte, 16).ptr != &token[5]) return {};
  return static_cast<char>(byte);
}

void decode_byte_fallback(TokenTexts& tokens, size_t /*limit*/) {
  TokenTexts result;
  for (size_t i = 0; i < tokens.size();) {
    std::string bytes;
    for (; i < tokens.size() && byte_in(tokens[i]); ++i) bytes += *byte_in(tokens[i]);
    if (bytes.empty()) {
      result.push_back(std::move(tokens[i++]));
    } else if (valid_length(bytes) == bytes.size()) {
      result.push_back(std::move(bytes));
    } else {
      result.insert(result.end(), bytes.size(), "\uFFFD");
    }
  }
  tokens = std::move(result);
}

DecodeStep read_word_piece_decoder(JsonSection& step) {
  return [prefix = step.text("prefix"), tidy = step.flag("cleanup")](TokenTexts& tokens, size_t) {
    for (size_t i = 0; i < tokens.size(); ++i) {
      std::string& token = tokens[i];
      const bool goes_on = token.starts_with(prefix);
      if (i > 0) token.replace(0, goes_on ? prefix.size() : 0, goes_on ? "" : " ");
      if (tidy) tidy_spaces(token);
    }
  };
}

DecodeStep read_metaspace_decoder(JsonSection& step) {
  return [settings = MetaspaceSettings(step)](TokenTexts& tokens, size_t) {
    for (size_t i = 0; i < tokens.size(); ++i) {
      shorten(tokens[i], settings.mark, i == 0 && settings.before_first ? "" : " ");
    }
  };
}

DecodeStep read_suffix_decoder(JsonSection& step) {
  return [suffix = read_marker(step, "suffix")](TokenTexts& tokens, size_t) {
    for (std::string& token : tokens) shorten(token, suffix, &token == &tokens.back() ? "" : " ");
  };
}

DecodeStep read_ctc_decoder(JsonSection& step) {
  return [blank = read_marker(step, "pad_token"), space = read_marker(step, "word_delimiter_token"),
          tidy = step.flag("cleanup")](TokenTexts& tokens, size_t) {
    tokens.erase(std::unique(tokens.begin(), tokens.end()), tokens.end());
    for (std::string& token : tokens) {
      shorten(token, blank, "");
      if (!tidy) continue;
      tidy_spaces(token);
      shorten(token, space, " ");
    }
    std::erase(tokens, "");
  };
}

DecodeStep read_replace_decoder(JsonSection& step) {
  return [find = read_finder(step), to = step.text("content")](TokenTexts& tokens, size_t limit) {
    for (std::string& token : tokens) {
      token = replaced(token, find, to, limit);
      limit -= token.size();
    }
  };
}

DecodeStep read_strip_decoder(JsonSection& step) {
  return [edge = step.character("content"), left = step.number("start"),
          right = step.number("stop")](TokenTexts& tokens, size_t) {
    for (std::string& token : tokens) {
      std::string_view kept = token;
      for (int64_t i = 0; i < left && kept.starts_with(edge); ++i) kept.remove_prefix(edge.size());
      for (int64_t i = 0; i < right && kept.ends_with(edge); ++i) kept.remove_suffix(edge.size());
      token = std::string(kept);
    }
  };
}

DecodeStep read_decode_step(JsonSection& step, const std::string& type) {
  if (type == "WordPiece") return read_word_piece_decoder(step);
  if (type == "Metaspace") return read_metaspace_decoder(step);
  if (type == "BPEDecoder") return read_suffix_decoder(step);
  if (type == "CTC") return read_ctc_decoder(step);
  if (type == "Replace") return read_replace_decoder(step);
  if (type == "Strip") return read_strip_decoder(step);
  if (type == "ByteFallback") return decode_byte_fallback;
  if (type == "Fuse") return [](TokenTexts& tokens, size_t) { tokens = {glued(tokens)}; };
  if (type != "ByteLevel") step.refuse_type(type);
  step.ignore({"add_prefix_space", "trim_offsets", "use_regex"});
  return decode_byte_level;
}

}  // namespace

TokenDecoder::TokenDecoder(JsonSection& file)
    : separator_(file.find("decoder") == nullptr ? " " : "") {
  for_each_step(file, "decoder", "decoders", [&](JsonSection& step, const std::string& type) {
    steps_.push_back(read_decode_step(step, type));
  });
}

std::string TokenDecoder::operator()(std::vector<std::string> tokens) const {
  size_t size = tokens.size();
  for (const std::string& token : tokens) size += token.size();
  for (const DecodeStep& step : steps_) step(tokens, most_growth(size));
  return glued(tokens, separator_);
}

}  // namespace firesteel::detail::tokenizer
