#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace firesteel {

/// What a model learns from text, which decides the labels of its batches.
enum class TextTask : uint8_t {
  /// `classification` or `regression` if the records have a label, or else as `language`.
  automatic,
  /// `causal`, `masked` or `seq2seq`, whichever the tokenizer is made for.
  language,
  /// The next token, as GPT-2 and Llama do. `labels` is `input_ids`, with -100 for what is not
  /// learned; the model shifts it.
  causal,
  /// Tokens that are hidden at random, as BERT does.
  masked,
  /// A target from a source, as T5 does. `labels` has a length of its own.
  seq2seq,
  /// A class. `labels` has one int64 for each sample.
  classification,
  /// A number. `labels` has one float for each sample.
  regression,
};

/// What becomes of a sample of more than `max_length` tokens.
enum class LongSamples : uint8_t {
  automatic,  ///< Plain text is split into several samples. Any other is an error.
  error,
  truncate,  ///< Its end is cut off. The longer text of a pair is cut first.
  skip,
};

/// The names of the records' fields. Those left empty are found among the usual names.
struct TextFields {
  /// Plain text, or what is classified.
  std::string text;
  /// The second text of a pair that is classified.
  std::string text_pair;
  /// A class or a number.
  std::string label;
  /// A prompt, or the source of `seq2seq`.
  std::string prompt;
  /// What follows the prompt after a blank line, as Alpaca's `input` does.
  std::string context;
  /// A completion, or the target of `seq2seq`.
  std::string completion;
  /// A chat: a list of objects with a `role` and a `content`.
  std::string messages;
};

struct TextOptions {
  TextTask task = TextTask::automatic;
  /// The most tokens of a sample, special ones included: at most what the model takes. By default
  /// 1,024 for `causal`, and 512 for the other tasks.
  std::optional<int64_t> max_length;
  /// The most tokens of a target of `seq2seq`. By default, `max_length`.
  std::optional<int64_t> max_target_length;
  LongSamples long_samples = LongSamples::automatic;
  /// Leaves out a sample with nothing to learn, such as a chat with no answer. By default it is an
  /// error.
  bool skip_unlabeled = false;
  TextFields fields;
  /// Goes between a prompt and its completion, as a part of the prompt.
  std::string separator;
  /// Makes a chat of each prompt and its completion, for a model that was tuned on chats.
  bool as_chat = false;
  /// The Jinja source of a chat template, in place of the tokenizer's.
  std::optional<std::string> chat_template;
  /// The names of the classes, in the order of their numbers. By default the labels are numbers
  /// already, or are numbered in sorted order.
  std::vector<std::string> classes;
  /// These are the tokenizer's by default. With no padding token, the end token pads.
  std::optional<int64_t> eos_id;
  std::optional<int64_t> pad_id;
  std::optional<int64_t> mask_id;
};

}  // namespace firesteel
