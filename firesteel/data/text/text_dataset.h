#pragma once

#include <ATen/core/Tensor.h>

#include <filesystem>
#include <memory>
#include <vector>

#include "firesteel/data/text/text_options.h"
#include "firesteel/formats/text/records.h"
#include "firesteel/formats/tokenizer/tokenizer.h"

namespace firesteel {
namespace detail {
struct TokenStore;
}

/// The label of a token that is not learned, which losses ignore.
inline constexpr int64_t kIgnoredLabel = -100;

/// One sample of a TextDataset, with no padding.
struct TextSample {
  std::vector<int64_t> input_ids;
  /// One for each token, or the target's tokens, or one class. For `masked` it has the tokens that
  /// may be hidden, and for `regression` nothing.
  std::vector<int64_t> labels;
  /// Empty unless the sample is a pair of texts.
  std::vector<int64_t> token_type_ids;
  /// The label of `regression`.
  double value = 0;
};

/// What became of the records that a TextDataset was made of.
struct TextCounts {
  int64_t records = 0;
  int64_t split = 0;      ///< Too long, and made into several samples.
  int64_t truncated = 0;  ///< Too long, and cut.
  int64_t skipped = 0;    ///< Too long or with no label, and left out as the options asked.
  int64_t blank = 0;      ///< Plain text with nothing in it.
};

/// Records as tokens and labels, in memory, for a TextLoader. A copy is cheap.
class FIRESTEEL_API TextDataset {
 public:
  /// Encodes all records. An error names the record's file and line.
  TextDataset(const Records& records, const Tokenizer& tokenizer, const TextOptions& options = {});
  /// The same for `read_records(path)`.
  TextDataset(const std::filesystem::path& path, const Tokenizer& tokenizer,
              const TextOptions& options = {});

  /// The number of samples.
  int64_t size() const { return std::ssize(*rows_); }
  TextSample get(int64_t index) const;
  /// The number of a sample's `input_ids`.
  int64_t length(int64_t index) const;
  TextDataset subset(const at::Tensor& indices) const;

  /// The options with the task, the lengths, the classes and the special tokens filled in. Give
  /// them to the TextDataset of a validation file, so that its classes get the same numbers.
  const TextOptions& options() const;
  /// For `classification`, the outputs that a model needs. Otherwise 0.
  int64_t num_classes() const;
  /// The size of the tokenizer.
  int64_t vocabulary_size() const;
  /// A subset has the counts of the whole.
  const TextCounts& counts() const;

 private:
  std::shared_ptr<const detail::TokenStore> store_;
  std::shared_ptr<const std::vector<int64_t>> rows_;
};

/// Shuffles the samples and cuts them into parts. The `fractions` add up to 1.
FIRESTEEL_API std::vector<TextDataset> random_split(const TextDataset& dataset,
                                                    const std::vector<double>& fractions,
                                                    uint64_t seed);

}  // namespace firesteel
