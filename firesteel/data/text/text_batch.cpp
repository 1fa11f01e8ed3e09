#include "firesteel/data/text/text_batch.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <numeric>

#include "firesteel/core/refusal.h"

namespace firesteel::detail {
namespace {

std::vector<int64_t> usual_lengths(int64_t limit) {
  std::vector<int64_t> lengths;
  for (int64_t length = 16; length < limit; length *= 2) {
    lengths.push_back(length);
    if (length >= 64 && length * 3 / 2 < limit) lengths.push_back(length * 3 / 2);
  }
  lengths.push_back(limit);
  return lengths;
}

// Fewer, since each makes a shape with each length of the source.
std::vector<int64_t> usual_target_lengths(int64_t limit) {
  std::vector<int64_t> lengths;
  for (int64_t length = 16; length < limit; length *= 4) lengths.push_back(length);
  lengths.push_back(limit);
  return lengths;
}

std::vector<int64_t> checked_lengths(std::vector<int64_t> lengths, std::string_view name,
                                     int64_t longest, std::string_view limit_name, int64_t limit) {
  std::ranges::sort(lengths);
  if (lengths[0] < 1 || lengths.back() > limit) {
    fail("TextLoader", "expected ", name, " from 1 to the data set's ", limit_name, ", which is ",
         limit, ", got ", at::IntArrayRef(lengths));
  }
  if (lengths.back() < longest) {
    fail("TextLoader", "expected ", name, " that hold the longest sample, of ", longest,
         " tokens, got ", at::IntArrayRef(lengths), "; set the data set's ", limit_name, " to ",
         lengths.back());
  }
  return lengths;
}

/// `[rows, bucket]`, filled with `padding`.
at::Tensor padded_rows(size_t rows, int64_t longest, const std::vector<int64_t>& lengths,
                       int64_t padding) {
  const int64_t length = *std::ranges::lower_bound(lengths, longest);
  return at::full({static_cast<int64_t>(rows), length}, padding, at::kLong);
}

}  // namespace

TextBatcher::TextBatcher(const TextDataset& dataset, const TextLoaderOptions& options)
    : task_(dataset.options().task),
      pad_id_(dataset.options().pad_id.value_or(0)),
      decoder_start_id_(options.decoder_start_id),
      keys_(options.keys) {
  int64_t shortest = INT64_MAX;
  int64_t longest = 0;
  int64_t longest_target = 0;
  bool has_types = false;
  for (int64_t i = 0; i < dataset.size(); ++i) {
    shortest = std::min(shortest, dataset.length(i));
    longest = std::max(longest, dataset.length(i));
    if (task_ == TextTask::causal || task_ == TextTask::masked) continue;
    const TextSample sample = dataset.get(i);
    longest_target = std::max(longest_target, std::ssize(sample.labels));
    has_types |= std::ranges::any_of(sample.token_type_ids, [](int64_t id) { return id != 0; });
  }
  choose_keys(has_types);

  // Only a causal model cannot see the padding that follows a sample.
  const bool sees_padding =
      task_ != TextTask::causal && !has_key("attention_mask") && !has_key("segment_ids");
  const int64_t limit = dataset.options().max_length.value_or(0);
  lengths_ = checked_lengths(!options.lengths.empty()      ? options.lengths
                             : sees_padding && longest > 0 ? std::vector{longest}
                                                           : usual_lengths(limit),
                             ".lengths", longest, ".max_length", limit);
  if (sees_padding && shortest < *std::ranges::lower_bound(lengths_, longest) && longest > 0) {
    fail("TextLoader", "expected 'attention_mask' among the keys, since padding would change the",
         " model's result without it, got ", quoted_list(keys_),
         "; give the model that input when you export it");
  }
  const int64_t target_limit = dataset.options().max_target_length.value_or(0);
  target_lengths_ = checked_lengths(
      options.target_lengths.empty() ? usual_target_lengths(target_limit) : options.target_lengths,
      ".target_lengths", longest_target, ".max_target_length", target_limit);
}

bool TextBatcher::has_key(std::string_view key) const {
  return std::ranges::find(keys_, key) != keys_.end();
}

void TextBatcher::choose_keys(bool has_types) {
  if (keys_.empty()) {
    keys_ = {"input_ids", "attention_mask", "labels"};
    if (has_types) keys_.insert(keys_.end() - 1, "token_type_ids");
  }
  std::vector<std::string> known{"input_ids",    "attention_mask", "labels", "token_type_ids",
                                 "position_ids", "segment_ids",    "target"};
  if (task_ == TextTask::seq2seq) {
    known.insert(known.end(), {"decoder_input_ids", "decoder_attention_mask"});
  }
  for (const std::string& key : keys_) {
    if (std::ranges::find(known, key) == known.end()) {
      fail("TextLoader", "expected keys among ", quoted_list(known), ", got ", in_quotes(key),
           key.starts_with("decoder_") ? ", which only the task seq2seq has" : "");
    }
  }
  if (has_key("decoder_input_ids") && !decoder_start_id_) {
    fail("TextLoader", "expected a .decoder_start_id for 'decoder_input_ids', got none; it is",
         " decoder_start_token_id in the model's config.json");
  }
}

Dict TextBatcher::operator()(const std::vector<TextRow>& rows) const {
  Dict batch;
  for (const std::string& key : keys_) {
    const bool is_label = key == "labels" || key == "target";
    if (task_ == TextTask::seq2seq && (is_label || key.starts_with("decoder_"))) {
      batch[key] = target_tensor(key, rows);
    } else if (is_label && task_ != TextTask::causal && task_ != TextTask::masked) {
      batch[key] = label_tensor(rows);
    } else {
      batch[key] = input_tensor(key, rows);
    }
  }
  return batch;
}

// The padding's positions count from 0 as those of one more sample, so that none is out of range
// and a model that finds the samples by their positions keeps it apart.
at::Tensor TextBatcher::input_tensor(std::string_view key, const std::vector<TextRow>& rows) const {
  int64_t longest = 0;
  for (const TextRow& row : rows) {
    int64_t length = 0;
    for (const TextSample& sample : row) length += std::ssize(sample.input_ids);
    longest = std::max(longest, length);
  }
  const bool is_label = key == "labels" || key == "target";
  const int64_t padding = key == "input_ids" ? pad_id_ : is_label ? kIgnoredLabel : 0;
  at::Tensor tensor = padded_rows(rows.size(), longest, lengths_, padding);
  const int64_t shift = key == "target" && task_ == TextTask::causal ? 1 : 0;
  auto* start = tensor.mutable_data_ptr<int64_t>();
  for (const TextRow& row : rows) {
    int64_t* to = start;
    int64_t segment = 0;
    for (const TextSample& sample : row) {
      int64_t* const end = to + sample.input_ids.size();
      ++segment;
      if (key == "input_ids") std::ranges::copy(sample.input_ids, to);
      if (key == "token_type_ids") std::ranges::copy(sample.token_type_ids, to);
      if (key == "attention_mask") std::fill(to, end, 1);
      if (key == "segment_ids") std::fill(to, end, segment);
      if (key == "position_ids") std::iota(to, end, 0);
      if (is_label) std::copy(sample.labels.begin() + shift, sample.labels.end(), to);
      to = end;
    }
    start += tensor.size(1);
    if (key == "position_ids") std::iota(to, start, 0);
  }
  return tensor;
}

at::Tensor TextBatcher::target_tensor(std::string_view key,
                                      const std::vector<TextRow>& rows) const {
  int64_t longest = 0;
  for (const TextRow& row : rows) longest = std::max(longest, std::ssize(row[0].labels));
  const bool is_input = key == "decoder_input_ids";
  const bool is_mask = key == "decoder_attention_mask";
  const int64_t padding = is_input ? pad_id_ : is_mask ? 0 : kIgnoredLabel;
  at::Tensor tensor = padded_rows(rows.size(), longest, target_lengths_, padding);
  auto* to = tensor.mutable_data_ptr<int64_t>();
  for (const TextRow& row : rows) {
    const std::vector<int64_t>& labels = row[0].labels;
    if (is_input) {
      *to = decoder_start_id_.value_or(0);
      std::copy(labels.begin(), labels.end() - 1, to + 1);
    } else if (is_mask) {
      std::fill_n(to, labels.size(), 1);
    } else {
      std::ranges::copy(labels, to);
    }
    to += tensor.size(1);
  }
  return tensor;
}

at::Tensor TextBatcher::label_tensor(const std::vector<TextRow>& rows) const {
  const bool are_classes = task_ == TextTask::classification;
  std::vector<double> labels;
  labels.reserve(rows.size());
  for (const TextRow& row : rows) {
    labels.push_back(are_classes ? static_cast<double>(row[0].labels[0]) : row[0].value);
  }
  return stack_numbers(labels, are_classes ? at::kLong : at::kFloat);
}

}  // namespace firesteel::detail
