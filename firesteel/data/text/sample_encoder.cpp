#include "firesteel/data/text/sample_encoder.h"

#include <algorithm>

#include "firesteel/core/refusal.h"
#include "firesteel/data/text/boundaries.h"
#include "firesteel/data/text/chat_encoder.h"

namespace firesteel::detail {
namespace {

constexpr int64_t kMaxSampleLength = 1 << 24;

bool has_next_token_label(const TextSample& sample) {
  return sample.labels.size() > 1 &&
         std::any_of(sample.labels.begin() + 1, sample.labels.end(),
                     [](int64_t label) { return label != kIgnoredLabel; });
}

std::optional<int64_t> usual_mask_id(const Tokenizer& tokenizer) {
  std::optional<int64_t> id = tokenizer.special_id("mask");
  if (!id) id = tokenizer.token_to_id("[MASK]");
  return id ? id : tokenizer.token_to_id("<mask>");
}

std::string whole_prompt(const RecordParts& parts) {
  return parts.system.empty() ? parts.first : parts.system + "\n\n" + parts.first;
}

// Cuts the longer text of a pair first, as the `tokenizers` package does.
void cut_pair(TextSample& sample, const Tokenizer& tokenizer, const RecordParts& parts,
              const std::string& second_text, int64_t limit) {
  const std::vector<int64_t> first = bare_tokens(tokenizer, parts.first);
  const std::vector<int64_t> second = bare_tokens(tokenizer, second_text);
  const int64_t total = std::ssize(sample.input_ids);
  const int64_t room = limit - (total - std::ssize(first) - std::ssize(second));
  const int64_t first_at = std::ssize(tokenizer.prefix_ids());
  const int64_t second_at = total - std::ssize(tokenizer.suffix_ids()) - std::ssize(second);
  if (room < 2) refuse("a .max_length of ", limit, " leaves no room for a pair of texts");
  if (second_at < first_at + std::ssize(first) ||
      !std::equal(first.begin(), first.end(), sample.input_ids.begin() + first_at) ||
      !std::equal(second.begin(), second.end(), sample.input_ids.begin() + second_at)) {
    refuse("it is too long, and this tokenizer joins a pair in a way that cannot be cut");
  }
  const int64_t shorter = std::min({std::ssize(first), std::ssize(second), room / 2});
  const int64_t first_kept = first.size() > second.size() ? room - shorter : shorter;
  for (std::vector<int64_t>* row : {&sample.input_ids, &sample.token_type_ids}) {
    row->erase(row->begin() + second_at + (room - first_kept),
               row->begin() + second_at + std::ssize(second));
    row->erase(row->begin() + first_at + first_kept, row->begin() + first_at + std::ssize(first));
  }
}

}  // namespace

StoredSample::StoredSample(const TextSample& sample)
    : length(static_cast<int32_t>(sample.input_ids.size())),
      labels(static_cast<int32_t>(sample.labels.size())) {
  numbers.reserve(sample.input_ids.size() + sample.labels.size() + sample.token_type_ids.size());
  for (const auto* row : {&sample.input_ids, &sample.labels, &sample.token_type_ids}) {
    for (const int64_t number : *row) numbers.push_back(static_cast<int32_t>(number));
  }
}

TextSample StoredSample::unpacked() const {
  const auto labels_at = numbers.begin() + length;
  return {{numbers.begin(), labels_at},
          {labels_at, labels_at + labels},
          {labels_at + labels, numbers.end()},
          value};
}

SampleEncoder::SampleEncoder(Tokenizer tokenizer, TextOptions options, const Dict& first)
    : tokenizer_(std::move(tokenizer)),
      options_(std::move(options)),
      specials_(std::ssize(tokenizer_.prefix_ids()) + std::ssize(tokenizer_.suffix_ids())) {
  if (!options_.eos_id) options_.eos_id = tokenizer_.eos_id();
  if (!options_.pad_id) options_.pad_id = tokenizer_.pad_id().value_or(options_.eos_id.value_or(0));
  if (!options_.mask_id) options_.mask_id = usual_mask_id(tokenizer_);
  choose_task(first);
  const bool is_causal = options_.task == TextTask::causal;
  max_length_ = options_.max_length.value_or(is_causal ? 1024 : 512);
  max_target_length_ = options_.max_target_length.value_or(max_length_);
  options_.max_length = max_length_;
  options_.max_target_length = max_target_length_;
  for (const int64_t limit : {max_length_, max_target_length_}) {
    if (limit < specials_ + 2 || limit > kMaxSampleLength) {
      fail("TextDataset", "expected a greatest length from ", specials_ + 2, " to ",
           kMaxSampleLength, ", got ", limit);
    }
  }
  check_tokens();
  if (is_causal) chat_ = std::make_unique<ChatEncoder>(tokenizer_, options_);
}

SampleEncoder::~SampleEncoder() = default;

// An encoder's tokenizer ends each text with a token. A decoder's does not, or has one at both ends
// and none to mask with.
void SampleEncoder::choose_task(const Dict& first) {
  using enum RecordParts::Kind;
  record_task_ = options_.task;
  if (options_.task != TextTask::automatic && options_.task != TextTask::language) return;
  const RecordParts::Kind kind = parts_of_record(first, options_.fields, options_.task).kind;
  if (kind == labeled) {
    record_task_ = TextTask::classification;
    return;
  }
  const bool is_encoder =
      !tokenizer_.suffix_ids().empty() && (options_.mask_id || tokenizer_.prefix_ids().empty());
  if (is_encoder && kind == text && !options_.mask_id) {
    refuse("it is plain text, but the tokenizer seems to be of a model with an encoder, such as",
           " T5; give records with a 'source' and a 'target', or set .task");
  }
  options_.task = !is_encoder || kind == chat ? TextTask::causal
                  : kind == text              ? TextTask::masked
                                              : TextTask::seq2seq;
  record_task_ = options_.task;
}

void SampleEncoder::check_tokens() const {
  if (!options_.eos_id &&
      (options_.task == TextTask::causal || options_.task == TextTask::seq2seq)) {
    fail("TextDataset", "expected a tokenizer with an end token, so that the model learns to stop;",
         " keep tokenizer_config.json beside tokenizer.json, or set .eos_id");
  }
  if (!options_.mask_id && options_.task == TextTask::masked) {
    fail("TextDataset", "expected a tokenizer with [MASK] or <mask>; set .mask_id");
  }
  for (const std::optional<int64_t>& id : {options_.eos_id, options_.pad_id, options_.mask_id}) {
    if (id && (*id < 0 || *id > INT32_MAX)) {
      fail("TextDataset", "expected the ids of tokens from 0 to ", INT32_MAX, ", got ", *id);
    }
  }
}

void SampleEncoder::encode(const Dict& record, int64_t index, EncodedRecords& out) const {
  using enum RecordParts::Kind;
  RecordParts parts = parts_of_record(record, options_.fields, record_task_);
  ++out.counts.records;
  if (parts.kind == labeled) return encode_labeled(parts, index, out);
  if (parts.kind == text) return encode_text(parts.first, out);
  if (options_.task == TextTask::seq2seq && parts.kind == prompt) return encode_seq2seq(parts, out);
  if (options_.task != TextTask::causal) {
    refuse("only the task causal takes ", parts.kind == chat ? "a chat" : "a prompt");
  }
  if (parts.kind == prompt && !options_.as_chat) return encode_prompt(parts, out);
  if (parts.kind == prompt) {
    parts.messages = {Dict{{"role", "user"}, {"content", parts.first}},
                      Dict{{"role", "assistant"}, {"content", parts.second.value_or("")}}};
  }
  add_causal(chat_->encode(parts), out);
}

size_t SampleEncoder::enclose(Tokens& body) const {
  const Tokens& prefix = tokenizer_.prefix_ids();
  const bool has_prefix = std::ranges::mismatch(prefix, body).in1 == prefix.end();
  if (body.empty() || body.back() != options_.eos_id) body.push_back(options_.eos_id.value_or(0));
  if (has_prefix) return 0;
  body.insert(body.begin(), prefix.begin(), prefix.end());
  return prefix.size();
}

SampleEncoder::Tokens SampleEncoder::wrapped(Tokens body) const {
  body.insert(body.begin(), tokenizer_.prefix_ids().begin(), tokenizer_.prefix_ids().end());
  body.insert(body.end(), tokenizer_.suffix_ids().begin(), tokenizer_.suffix_ids().end());
  return body;
}

bool SampleEncoder::truncates(std::string_view what, int64_t length, std::string_view option,
                              int64_t limit, TextCounts& counts) const {
  const bool cuts = options_.long_samples == LongSamples::truncate;
  if (!cuts && options_.long_samples != LongSamples::skip) {
    refuse(what, " has ", length, " tokens, and ", option, " is ", limit,
           "; raise that if the model allows, or set .long_samples to truncate or skip");
  }
  ++(cuts ? counts.truncated : counts.skipped);
  return cuts;
}

void SampleEncoder::skip_unlabeled(std::string_view cause, TextCounts& counts) const {
  if (!options_.skip_unlabeled) refuse(cause, "; mend it, or set .skip_unlabeled");
  ++counts.skipped;
}

// The pieces of a causal text overlap by a token, since the first of each is not predicted.
void SampleEncoder::encode_text(const std::string& text, EncodedRecords& out) const {
  const bool is_causal = options_.task == TextTask::causal;
  Tokens tokens = bare_tokens(tokenizer_, text);
  if (tokens.empty() || text.find_first_not_of(" \t\n\r") == std::string::npos ||
      (is_causal && tokens.size() == 1 && tokens[0] == options_.eos_id)) {
    ++out.counts.blank;
    return;
  }
  if (is_causal) enclose(tokens);
  const int64_t room = is_causal ? max_length_ : max_length_ - specials_;
  if (std::ssize(tokens) > room) {
    if (options_.long_samples == LongSamples::automatic) {
      ++out.counts.split;
    } else if (truncates("it", std::ssize(tokens) + max_length_ - room, ".max_length", max_length_,
                         out.counts)) {
      tokens.resize(room);
    } else {
      return;
    }
  }
  const int64_t overlap = is_causal ? 1 : 0;
  for (int64_t at = 0; at + overlap < std::ssize(tokens); at += room - overlap) {
    Tokens piece(tokens.begin() + at, tokens.begin() + std::min(at + room, std::ssize(tokens)));
    TextSample sample{is_causal ? piece : wrapped(piece), piece};
    if (is_causal) {
      sample.labels[0] = kIgnoredLabel;
    } else {
      sample.labels.insert(sample.labels.begin(), tokenizer_.prefix_ids().size(), kIgnoredLabel);
      sample.labels.resize(sample.input_ids.size(), kIgnoredLabel);
    }
    out.samples.emplace_back(sample);
  }
}

// The two are encoded as one text, which is how the model met text before. A token that holds any
// of the completion is learned.
void SampleEncoder::encode_prompt(const RecordParts& parts, EncodedRecords& out) const {
  const std::string prompt = whole_prompt(parts) + options_.separator;
  TextSample sample{bare_tokens(tokenizer_, prompt + parts.second.value_or(""))};
  size_t masked = boundary_after(tokenizer_, prompt, sample.input_ids).before;
  masked += enclose(sample.input_ids);
  sample.labels = sample.input_ids;
  std::fill_n(sample.labels.begin(), masked, kIgnoredLabel);
  add_causal(std::move(sample), out);
}

void SampleEncoder::add_causal(TextSample sample, EncodedRecords& out) const {
  const int64_t length = std::ssize(sample.input_ids);
  if (length > max_length_) {
    if (!truncates("it", length, ".max_length", max_length_, out.counts)) return;
    sample.input_ids.resize(max_length_);
    sample.labels.resize(max_length_);
  }
  if (!has_next_token_label(sample)) {
    if (length <= max_length_) {
      return skip_unlabeled("it has no completion or assistant's turn to learn", out.counts);
    }
    --out.counts.truncated;
    return skip_unlabeled(concat("it has nothing to learn in the first ", max_length_, " of its ",
                                 length, " tokens, which is .max_length"),
                          out.counts);
  }
  sample.labels[0] = kIgnoredLabel;
  out.samples.emplace_back(sample);
}

void SampleEncoder::encode_seq2seq(const RecordParts& parts, EncodedRecords& out) const {
  Tokens source = bare_tokens(tokenizer_, whole_prompt(parts));
  Tokens target = bare_tokens(tokenizer_, parts.second.value_or(""));
  const Tokens& suffix = tokenizer_.suffix_ids();
  const bool adds_end = std::ranges::find(suffix, options_.eos_id.value_or(0)) == suffix.end();
  const int64_t source_room = max_length_ - specials_;
  const int64_t target_specials = specials_ + (adds_end ? 1 : 0);
  const int64_t target_room = max_target_length_ - target_specials;
  if (source.empty() && specials_ == 0) return skip_unlabeled("its source is empty", out.counts);
  if (std::ssize(source) > source_room) {
    if (!truncates("its source", std::ssize(source) + specials_, ".max_length", max_length_,
                   out.counts)) {
      return;
    }
  } else if (std::ssize(target) > target_room &&
             !truncates("its target", std::ssize(target) + target_specials, ".max_target_length",
                        max_target_length_, out.counts)) {
    return;
  }
  source.resize(std::min(std::ssize(source), source_room));
  target.resize(std::min(std::ssize(target), target_room));
  TextSample sample{wrapped(std::move(source)), wrapped(std::move(target))};
  if (adds_end) sample.labels.push_back(options_.eos_id.value_or(0));
  out.samples.emplace_back(sample);
}

void SampleEncoder::encode_labeled(const RecordParts& parts, int64_t index,
                                   EncodedRecords& out) const {
  const Value& label = parts.label;
  if (label.is_null() || (label.kind() == Value::Kind::string && label.as<std::string>().empty())) {
    return skip_unlabeled("its label is empty", out.counts);
  }
  constexpr EncodeOptions kWhole{.truncate_and_pad = false};
  TextSample sample;
  if (parts.second) {
    sample.input_ids = tokenizer_.encode_pair(parts.first, *parts.second, kWhole);
    sample.token_type_ids = tokenizer_.type_ids(parts.first, *parts.second, kWhole);
  } else {
    sample.input_ids = tokenizer_.encode(parts.first, kWhole);
  }
  Tokens& ids = sample.input_ids;
  if (ids.empty()) return skip_unlabeled("its text has no token", out.counts);
  if (std::ssize(ids) > max_length_) {
    if (!truncates("it", std::ssize(ids), ".max_length", max_length_, out.counts)) return;
    if (parts.second) {
      cut_pair(sample, tokenizer_, parts, *parts.second, max_length_);
    } else {
      const int64_t kept = std::ssize(tokenizer_.suffix_ids());
      ids.erase(ids.begin() + max_length_ - kept, ids.end() - kept);
    }
  }
  out.samples.emplace_back(sample);
  out.labels.push_back({index, label});
}

}  // namespace firesteel::detail
