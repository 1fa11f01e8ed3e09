#include "firesteel/formats/tokenizer/steps/character_map.h"

#include "firesteel/formats/tokenizer/base/pattern.h"
#include "firesteel/formats/tokenizer/base/unicode.h"
#include "firesteel/io/input_file.h"

namespace firesteel::detail::tokenizer {

CharacterMap::CharacterMap(std::string_view bytes) {
  const size_t size = bytes.size() < 4 ? 0 : number_at<uint32_t>(bytes, 0) / 4 * 4;
  if (size == 0 || size > bytes.size() - 4) refuse("its precompiled_charsmap is cut short");
  for (size_t at = 4; at < 4 + size; at += 4) units_.push_back(number_at<uint32_t>(bytes, at));
  replacements_ = bytes.substr(4 + size);
  if (valid_length(replacements_) != replacements_.size()) {
    refuse("its precompiled_charsmap has a replacement that is not UTF-8");
  }
}

// As in the package, the shortest key with which the text begins replaces all of the text.
std::optional<std::string_view> CharacterMap::replacement_of(std::string_view text) const {
  constexpr uint32_t kIsValue = 1U << 31, kEndsKey = 1U << 8, kIsFar = 1U << 9;
  const auto unit_at = [&](size_t place) {
    if (place >= units_.size()) refuse("the tokenizer's precompiled_charsmap is corrupt");
    return units_[place];
  };
  const auto to_children = [](uint32_t unit) { return unit >> 10 << (unit & kIsFar ? 8 : 0); };
  size_t children = to_children(units_[0]);
  for (const unsigned char byte : text) {
    if (byte == 0) break;
    const uint32_t unit = unit_at(children ^ byte);
    if ((unit & (kIsValue | 0xFF)) != byte) break;
    children ^= byte ^ to_children(unit);
    if ((unit & kEndsKey) == 0) continue;
    const size_t start = unit_at(children) & ~kIsValue;
    if (start > replacements_.size() || (replacements_[start] & 0xC0) == 0x80) {
      refuse("the tokenizer's precompiled_charsmap is corrupt");
    }
    return replacements_.c_str() + start;
  }
  return std::nullopt;
}

std::string CharacterMap::apply(std::string_view text, size_t limit) const {
  constexpr size_t kLongestWhole = 5;  // The package looks a longer cluster up by its characters.
  std::string result;
  const auto add = [&](std::string_view part) { check_growth((result += part).size(), limit); };
  while (!text.empty()) {
    const std::string_view cluster = text.substr(0, cluster_length(text));
    text.remove_prefix(cluster.size());
    if (const auto whole = replacement_of(cluster.size() <= kLongestWhole ? cluster : "")) {
      add(*whole);
      continue;
    }
    for_each_code_point(cluster, [&](char32_t /*code*/, std::string_view character) {
      add(replacement_of(character).value_or(character));
    });
  }
  return result;
}

}  // namespace firesteel::detail::tokenizer
