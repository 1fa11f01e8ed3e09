#pragma once

#include "firesteel/metrics/metric.h"

namespace firesteel {

/// exp of a token's mean cross entropy, from tokens `[N, ...]` and logits `[N, vocabulary, ...]` or
/// `[N, ..., vocabulary]`. Where the shapes fit both, give `vocabulary_dim`: 1 or -1.
class FIRESTEEL_API Perplexity : public Metric {
 public:
  explicit Perplexity(std::optional<int64_t> ignore_index = -100,
                      std::optional<int64_t> vocabulary_dim = {});
};

/// Texts in UTF-8, each with its reference.
struct FIRESTEEL_API TranscriptBatch {
  std::vector<std::string> y_pred;
  std::vector<std::string> y;
};

/// The edits that turn the texts of a TranscriptBatch into their references, over the length of
/// those, in code points. If all references are empty, 1 if any edit is needed and else 0.
class FIRESTEEL_API CharacterErrorRate : public Metric {
 public:
  CharacterErrorRate();
};

}  // namespace firesteel
