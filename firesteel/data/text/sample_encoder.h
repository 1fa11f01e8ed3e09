#pragma once

// From a record to its samples.

#include <memory>

#include "firesteel/data/text/record_parts.h"
#include "firesteel/data/text/text_dataset.h"

namespace firesteel::detail {

class ChatEncoder;

/// A sample in 4 bytes for each number.
struct StoredSample {
  explicit StoredSample(const TextSample& sample);
  TextSample unpacked() const;

  std::vector<int32_t> numbers;  ///< The ids, then the labels, then the type ids.
  int32_t length;
  int32_t labels;
  double value = 0;
};

/// The samples of some records, in their order.
struct EncodedRecords {
  struct Label {
    int64_t record;
    Value value;
  };

  std::vector<StoredSample> samples;
  /// For a task with a class or a number: that of each sample, as its record has it.
  std::vector<Label> labels;
  TextCounts counts;
};

/// Several threads may use one at once.
class SampleEncoder {
 public:
  /// The task, if it is left open, is that of the `first` record. With a label it stays `automatic`
  /// until all labels are known.
  SampleEncoder(Tokenizer tokenizer, TextOptions options, const Dict& first);
  ~SampleEncoder();

  const TextOptions& options() const { return options_; }
  void encode(const Dict& record, int64_t index, EncodedRecords& out) const;

 private:
  using Tokens = std::vector<int64_t>;

  void choose_task(const Dict& first);
  void check_tokens() const;
  void encode_text(const std::string& text, EncodedRecords& out) const;
  void encode_prompt(const RecordParts& parts, EncodedRecords& out) const;
  void encode_seq2seq(const RecordParts& parts, EncodedRecords& out) const;
  void encode_labeled(const RecordParts& parts, int64_t index, EncodedRecords& out) const;
  void add_causal(TextSample sample, EncodedRecords& out) const;
  /// `body` with the tokens that begin and end a causal sample. Returns how many begin it.
  size_t enclose(Tokens& body) const;
  /// `body` between the tokenizer's own special tokens.
  Tokens wrapped(Tokens body) const;
  /// Whether a sample that is too long is cut. Counts it, or refuses it.
  bool truncates(std::string_view what, int64_t length, std::string_view option, int64_t limit,
                 TextCounts& counts) const;
  void skip_unlabeled(std::string_view cause, TextCounts& counts) const;

  Tokenizer tokenizer_;
  TextOptions options_;
  TextTask record_task_ = TextTask::automatic;
  int64_t specials_;
  int64_t max_length_ = 0;
  int64_t max_target_length_ = 0;
  std::unique_ptr<const ChatEncoder> chat_;
};

}  // namespace firesteel::detail
