#pragma once

// How much of its references a generated sentence repeats. These read a TextBatch.

#include "firesteel/metrics/metric.h"

namespace firesteel {

/// Sentences as lists of words, or with `int64_t` as lists of token numbers.
template <class Token = std::string>
struct FIRESTEEL_API TextBatch {
  using Sentence = std::vector<Token>;

  std::vector<Sentence> y_pred;
  /// One or more references for each sentence of `y_pred`.
  std::vector<std::vector<Sentence>> y;
};

/// What is done about an order of n-grams with no match (Chen and Cherry, 2014).
enum class BleuSmoothing : uint8_t {
  none,
  smooth1,       ///< It counts as 0.1 matches.
  smooth2,       ///< From bigrams on, one match is added.
  nltk_smooth2,  ///< As `smooth2`, with a sentence that is too short counted as one n-gram.
};

struct BleuOptions {
  int64_t ngram = 4;
  BleuSmoothing smooth = BleuSmoothing::none;
  /// One score from the counts of the whole corpus. By default, the mean of the sentences' scores.
  bool corpus = false;
};

/// The geometric mean of the n-gram precisions, times a penalty for brevity.
class FIRESTEEL_API Bleu : public Metric {
 public:
  explicit Bleu(const BleuOptions& options = {});
};

struct RougeOptions {
  /// Takes the reference of the highest recall. By default, the counts of all are added.
  bool best_reference = false;
  /// F = P R / ((1 - alpha) P + alpha R), so 0 gives the recall and 0.5 the usual F1.
  double alpha = 0;
};

/// A Dict of the mean precision, recall and F of shared n-grams: "Rouge-2-P", "Rouge-2-R" and
/// "Rouge-2-F" for bigrams.
class FIRESTEEL_API RougeN : public Metric {
 public:
  explicit RougeN(int64_t ngram = 4, const RougeOptions& options = {});
};

/// As RougeN, of the longest common subsequence: "Rouge-L-P" and so on.
class FIRESTEEL_API RougeL : public Metric {
 public:
  explicit RougeL(const RougeOptions& options = {});
};

/// The entries of several of the above in one Dict.
class FIRESTEEL_API Rouge : public Metric {
 public:
  /// Stands for RougeL among the sizes of n-grams.
  static constexpr int64_t L = -1;

  explicit Rouge(const std::vector<int64_t>& variants = {1, 2, 4, L},
                 const RougeOptions& options = {});
};

}  // namespace firesteel
