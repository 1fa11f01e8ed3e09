#include "firesteel/formats/tokenizer/steps/normalizer.h"

#include "firesteel/formats/tokenizer/base/pattern.h"
#include "firesteel/formats/tokenizer/base/unicode.h"
#include "firesteel/formats/tokenizer/steps/byte_alphabet.h"
#include "firesteel/formats/tokenizer/steps/character_map.h"
#include "firesteel/io/http/base64.h"

namespace firesteel::detail::tokenizer {
namespace {

using NormalStep = std::function<void(NormalText&)>;

// `write(result, code, bytes)` appends what a character becomes.
template <class Write>
void rewrite_characters(NormalText& it, Write write) {
  std::string result;
  result.reserve(it.text.size());
  for (size_t at = 0; at < it.text.size();) {
    const CodePoint next = code_point_at(it.text, at);
    write(result, next.value, std::string_view(it.text).substr(at, next.bytes));
    if (result.empty()) it.is_first = false;
    at += next.bytes;
  }
  it.text = std::move(result);
}

void drop_characters(NormalText& it, bool (*is_dropped)(char32_t)) {
  rewrite_characters(it, [&](std::string& result, char32_t code, std::string_view bytes) {
    if (!is_dropped(code)) result += bytes;
  });
}

void clean_as_bert(std::string& result, char32_t code, std::string_view bytes) {
  const bool is_dropped = code == U'\uFFFD' || is_unprinted(code);
  if (is_dropped && code != '\t' && code != '\n' && code != '\r') return;
  result += is_white_space(code) ? " " : bytes;
}

void clean_as_nmt(std::string& result, char32_t code, std::string_view bytes) {
  constexpr std::u32string_view kSpaces =
      U"\t\n\f\r\u1680\u200B\u200C\u200D\u200E\u200F\u2028\u2029\u2581\uFEFF\uFFFD";
  if (kSpaces.find(code) != kSpaces.npos) {
    result += ' ';
  } else if (code == 0 || (code >= ' ' && code != 0x7F && code != 0x8F && code != 0x9F)) {
    result += bytes;
  }
}

void space_ideograph(std::string& result, char32_t code, std::string_view bytes) {
  const auto within = [&](char32_t first, char32_t last) { return code >= first && code <= last; };
  const bool is_ideograph = within(0x3400, 0x4DBF) || within(0x4E00, 0x9FFF) ||
                            within(0xF900, 0xFAFF) || within(0x20000, 0x2A6DF) ||
                            within(0x2A700, 0x2B81F) || within(0x2B920, 0x2CEAF) ||
                            within(0x2F800, 0x2FA1F);
  if (is_ideograph) result += ' ';
  result += bytes;
  if (is_ideograph) result += ' ';
}

NormalStep read_bert_normalizer(JsonSection& step) {
  const bool clean = step.flag("clean_text");
  const bool ideographs = step.flag("handle_chinese_chars");
  const bool lower = step.flag("lowercase");
  const bool strip = step.flag("strip_accents", lower);
  return [=](NormalText& it) {
    if (clean) rewrite_characters(it, clean_as_bert);
    if (ideographs) rewrite_characters(it, space_ideograph);
    if (strip) {
      it.text = normal_form(it.text, /*compatible=*/false, /*compose=*/false);
      drop_characters(it, is_nonspacing_mark);
    }
    if (lower) it.text = lowered(it.text);
  };
}

NormalStep read_strip_normalizer(JsonSection& step) {
  return [left = step.flag("strip_left"), right = step.flag("strip_right")](NormalText& it) {
    if (right) it.text.resize(before_last_spaces(it.text));
    if (const size_t start = left ? after_spaces(it.text, 0) : 0; start > 0) {
      it.text.erase(0, start);
      it.is_first = false;
    }
  };
}

NormalStep read_replace_normalizer(JsonSection& step) {
  return [find = read_finder(step), content = step.text("content")](NormalText& it) {
    const auto watched = [&](std::string_view text, OnMatch found) {
      find(text, [&](size_t start, size_t end) {
        // A replacement has the place of the last character that it replaces.
        if (start == 0 && end > (content.empty() ? 0 : code_point_at(text, 0).bytes)) {
          it.is_first = false;
        }
        found(start, end);
      });
    };
    it.text = replaced(it.text, watched, content, it.limit);
  };
}

NormalStep read_precompiled(JsonSection& step) {
  const std::string name = step.name_of("precompiled_charsmap");
  const auto bytes = from_base64(step.at("precompiled_charsmap").as<std::string>(name));
  if (!bytes) refuse(name, " is not Base64");
  return [map = CharacterMap(*bytes)](NormalText& it) { it.text = map.apply(it.text, it.limit); };
}

NormalStep read_normal_step(JsonSection& step, const std::string& type) {
  if (type == "BertNormalizer") return read_bert_normalizer(step);
  if (type == "Strip") return read_strip_normalizer(step);
  if (type == "Replace") return read_replace_normalizer(step);
  if (type == "Precompiled") return read_precompiled(step);
  if (type == "Lowercase") return [](NormalText& it) { it.text = lowered(it.text); };
  if (type == "StripAccents") return [](NormalText& it) { drop_characters(it, is_mark); };
  if (type == "Nmt") return [](NormalText& it) { rewrite_characters(it, clean_as_nmt); };
  if (type == "ByteLevel") return [](NormalText& it) { it.text = in_byte_alphabet(it.text); };
  if (type == "Prepend") {
    return [start = step.text("prepend")](NormalText& it) {
      if (!it.text.empty()) it.text.insert(0, start);
    };
  }
  if (type != "NFC" && type != "NFD" && type != "NFKC" && type != "NFKD") step.refuse_type(type);
  return [compatible = type[2] == 'K', compose = type.back() == 'C'](NormalText& it) {
    it.text = normal_form(it.text, compatible, compose);
  };
}

}  // namespace

TextNormalizer::TextNormalizer(JsonSection& file) {
  for_each_step(file, "normalizer", "normalizers", [&](JsonSection& step, const std::string& type) {
    steps_.push_back(read_normal_step(step, type));
  });
}

NormalText TextNormalizer::operator()(std::string_view text, bool is_first) const {
  NormalText result{std::string(text), is_first, most_growth(text.size())};
  for (const NormalStep& step : steps_) {
    step(result);
    check_growth(result.text.size(), result.limit);
  }
  return result;
}

}  // namespace firesteel::detail::tokenizer
