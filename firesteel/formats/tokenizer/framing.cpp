#include "firesteel/formats/tokenizer/framing.h"

#include <algorithm>
#include <array>

namespace firesteel::detail::tokenizer {
namespace {

constexpr int64_t kMaxPadding = 1 << 20;

const Value::List& short_list_of(JsonSection& section, std::string_view key) {
  const Value::List& items = section.list(key);
  if (items.size() > kMaxSteps)
    refuse(section.name_of(key), " has more than ", kMaxSteps, " items");
  return items;
}

// From ["[SEP]", 102].
TokenIds read_named_id(JsonSection& step, std::string_view key) {
  const Value::List& entry = step.list(key);
  if (entry.size() != 2) refuse("expected a token and its id in ", step.name_of(key));
  return {whole_number(entry[1], step.name_of(key))};
}

std::vector<FrameSlot> read_template(JsonSection& step, std::string_view key) {
  std::vector<FrameSlot> slots;
  for (const Value& value : short_list_of(step, key)) {
    JsonSection item(value, step.name_of(key));
    const bool is_text = item.find("Sequence") != nullptr;
    item.ignore({is_text ? "Sequence" : "SpecialToken"});
    item.finish();
    JsonSection settings = item.section(is_text ? "Sequence" : "SpecialToken");
    FrameSlot& slot = slots.emplace_back(FrameSlot{.type = settings.number("type_id")});
    if (is_text) {
      slot.text = settings.choice("id", {"A", "B"}) == "A" ? 0 : 1;
    } else {
      JsonSection token = step.section("special_tokens").section(settings.text("id"));
      for (const Value& id : short_list_of(token, "ids")) {
        slot.special.push_back(whole_number(id, token.name_of("ids")));
      }
    }
    settings.finish();
  }
  return slots;
}

bool is_on_left(JsonSection& settings) {
  return settings.choice("direction", {"Left", "Right"}, "Right") == "Left";
}

}  // namespace

Framing::Framing(JsonSection& file) {
  bool is_framed = false;
  const auto read = [&](JsonSection& step, const std::string& type) {
    step.ignore({"add_prefix_space", "trim_offsets", "use_regex"});  // They move only offsets.
    if (type == "ByteLevel") return;
    read_post_processor(step, type);
    if (std::exchange(is_framed, true)) refuse("two steps of its post_processor add tokens");
  };
  for_each_step(file, "post_processor", "processors", read);
  size_t texts = 0;
  for (const FrameSlot& slot : single_) {
    if (slot.text) texts += 1 + *slot.text;
    TokenIds& side = texts == 0 ? prefix_ : suffix_;
    side.insert(side.end(), slot.special.begin(), slot.special.end());
  }
  if (texts != 1) refuse("expected post_processor.single to have the sequence A once, and not B");
  if (file.find("truncation") != nullptr) read_truncation(file.section("truncation"));
  if (file.find("padding") != nullptr) read_padding(file.section("padding"));
}

void Framing::read_post_processor(JsonSection& step, const std::string& type) {
  if (type == "TemplateProcessing") {
    step.ignore({"special_tokens"});
    single_ = read_template(step, "single");
    pair_ = read_template(step, "pair");
    return;
  }
  if (type != "BertProcessing" && type != "RobertaProcessing") step.refuse_type(type);
  const TokenIds separator = read_named_id(step, "sep");
  single_ = pair_ = {{read_named_id(step, "cls")}, {.text = 0}, {separator}};
  const int64_t second = type == "BertProcessing" ? 1 : 0;
  if (type == "RobertaProcessing") pair_.push_back({separator});
  pair_.push_back({.text = 1, .type = second});
  pair_.push_back({.special = separator, .type = second});
}

void Framing::read_truncation(JsonSection settings) {
  truncation_ = {
      .length = static_cast<size_t>(settings.number("max_length", {}, INT64_MAX)),
      .strategy = settings.choice("strategy", {"LongestFirst", "OnlyFirst", "OnlySecond"}),
      .left = is_on_left(settings)};
  settings.ignore({"stride"});  // It shapes only what is cut off.
  settings.finish();
}

void Framing::read_padding(JsonSection settings) {
  int64_t length = 0;
  if (settings.at("strategy").kind() == Value::Kind::dict) {
    length = settings.section("strategy").number("Fixed", {}, kMaxPadding);
  } else {
    settings.choice("strategy", {"BatchLongest"});
  }
  padding_ = {
      .length = static_cast<size_t>(length),
      .multiple = std::max<size_t>(settings.number("pad_to_multiple_of", 1, kMaxPadding), 1),
      .id = settings.number("pad_id"),
      .type = settings.number("pad_type_id", 0),
      .left = is_on_left(settings)};
  settings.ignore({"pad_token"});
  settings.finish();
}

void Framing::truncate(std::vector<TokenIds>& texts, size_t special) const {
  if (special > truncation_->length) {
    refuse("the tokenizer's truncation to ", truncation_->length, " ids has no room for its ",
           special, " special tokens");
  }
  const size_t room = truncation_->length - special;
  std::array<size_t, 2> sizes{texts[0].size(), texts.size() > 1 ? texts[1].size() : 0};
  if (sizes[0] + sizes[1] <= room) return;
  if (truncation_->strategy == "LongestFirst" || room == 0) {
    const size_t shorter = sizes[0] > sizes[1] ? 1 : 0;
    sizes[shorter] = std::min(sizes[shorter], room / 2);
    sizes[1 - shorter] = room - sizes[shorter];
  } else {
    const size_t cut = truncation_->strategy == "OnlyFirst" ? 0 : 1;
    if (sizes[1 - cut] >= room) {
      refuse("the tokenizer's truncation is ", truncation_->strategy, ", but the other text has ",
             sizes[1 - cut], " tokens and there is room for ", room);
    }
    sizes[cut] = room - sizes[1 - cut];
  }
  for (size_t i = 0; i < texts.size(); ++i) {
    TokenIds& ids = texts[i];
    if (truncation_->left) ids.erase(ids.begin(), ids.end() - static_cast<ptrdiff_t>(sizes[i]));
    ids.resize(sizes[i]);
  }
}

void Framing::pad(TokenIds& values, int64_t value) const {
  const size_t least = padding_->length > 0 ? padding_->length : values.size();
  const size_t length = (least + padding_->multiple - 1) / padding_->multiple * padding_->multiple;
  if (length <= values.size()) return;
  values.insert(padding_->left ? values.begin() : values.end(), length - values.size(), value);
}

FramedIds Framing::operator()(std::vector<TokenIds> texts, const EncodeOptions& options) const {
  const bool is_pair = texts.size() == 2;
  const std::vector<FrameSlot>& slots = is_pair ? pair_ : single_;
  if (options.truncate_and_pad && truncation_) {
    size_t special = 0;
    for (const FrameSlot& slot : slots) special += options.special_tokens ? slot.special.size() : 0;
    truncate(texts, special);
  }
  FramedIds framed;
  for (const FrameSlot& slot : slots) {
    if (!slot.text && !options.special_tokens) continue;
    const TokenIds& ids = slot.text ? texts[*slot.text] : slot.special;
    framed.ids.insert(framed.ids.end(), ids.begin(), ids.end());
    if (is_pair) framed.types.resize(framed.ids.size(), slot.type);
  }
  if (options.truncate_and_pad && padding_) {
    pad(framed.ids, padding_->id);
    if (is_pair) pad(framed.types, padding_->type);
  }
  return framed;
}

}  // namespace firesteel::detail::tokenizer
