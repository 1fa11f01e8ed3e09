#pragma once

#include "cli/train/model.h"

namespace firesteel::cli::train {

/// The name in a batch of what `--loss` compares the prediction with.
inline constexpr const char* kTarget = "target";

/// What the training minimizes, and the metrics that fit it.
struct Objective {
  enum class Kind : uint8_t { unknown, classes, probabilities, logits, numbers };

  /// That of `--loss`, from the prediction and the target of one batch. Throws if they do not fit.
  static Objective outside(const Flags& flags, const Model& model, const at::Tensor& prediction,
                           const at::Tensor& target, bool is_text);
  /// The model's own, from what an evaluator has seen of one batch.
  static Objective inside(const Model& model, const SupervisedOutput& seen);

  /// Throws, with only the cause, if `--loss` cannot take these values.
  void check(const at::Tensor& prediction, const at::Tensor& target) const;
  /// The two in the shapes that LibTorch's losses and the metrics take.
  std::pair<at::Tensor, at::Tensor> aligned(at::Tensor prediction, at::Tensor target) const;
  at::Tensor loss(const at::Tensor& prediction, const at::Tensor& target) const;
  /// `loss` and those that fit. The trainer gets only those that cost next to nothing.
  MetricSet metrics(bool for_training, int64_t samples) const;

  /// Empty for the model's own loss.
  std::string name;
  std::string own_loss;  ///< The name of that output.
  double label_smoothing = 0;
  Kind kind = Kind::unknown;
  int64_t classes = 0;
  bool has_classes_last = false;
  /// Whether a sample has one label or number, and not one for each token, pixel or output.
  bool is_per_sample = false;
  bool predicts_tokens = false;
};

/// Whether the targets are numbers to come close to, and not classes.
bool wants_numbers(const Flags& flags, const Model& model);
/// The type that `--loss` wants of targets of this shape.
c10::ScalarType target_type(const Flags& flags, const Model& model, at::IntArrayRef shape);
/// `tensor` with or without a last dimension of 1, as `input` has it.
at::Tensor shaped_as(const at::Tensor& tensor, const ExportedTensor& input);

}  // namespace firesteel::cli::train
