#pragma once

#include <cstdint>
#include <optional>

namespace firesteel {

/// How the values of the classes become one. The names are scikit-learn's.
enum class Averaging : uint8_t {
  none,      ///< One value for each class.
  micro,     ///< Of the counts of all classes together.
  macro,     ///< The mean over the classes.
  weighted,  ///< The mean, weighted by each class's true samples.
  samples,   ///< For multilabel: the mean over the samples.
};

/// How a classification metric reads `y_pred` and `y`. The shapes decide the task:
///
///     y_pred [N, C, ...], y [N, ...]     multiclass: logits or probabilities
///     the same shape, y_pred integral    predicted labels
///     the same shape, y_pred real        binary: probabilities, or logits with `logits`
struct ClassificationOptions {
  /// Both are `[N, L, ...]`, with a yes or no for each of L labels.
  bool multilabel = false;
  /// Needed for predicted labels other than 0 and 1, except by Accuracy.
  std::optional<int64_t> num_classes;
  /// Samples whose `y` has this value are left out.
  std::optional<int64_t> ignore_index;
  /// Whether binary and multilabel scores are logits.
  bool logits = false;
  /// A probability above this is a yes.
  double threshold = 0.5;
};

}  // namespace firesteel
