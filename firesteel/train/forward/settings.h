#pragma once

#include "firesteel/train/forward/options.h"

namespace firesteel::detail {

/// A trainer's options without its functions, whose types only the typed step knows.
struct TrainingSettings {
  std::optional<c10::Device> device;
  bool deterministic;
  AmpMode amp_mode;
  ScalerOption scaler;
  int64_t accumulation_steps;
  Tail tail;
  std::optional<double> clip_grad_norm;
  std::optional<double> clip_grad_value;
  bool capture;
  bool check_capture;
  bool channels_last;
  bool tune_cpu;
  bool keep_gradients;
  bool keep_y_pred;
  std::optional<int64_t> replicas;
  /// Whether the step calls a function of the user's, which may use tensors that no module holds.
  bool has_callables = true;
};

/// Clips the gradients of the optimizer's parameters, if `settings` has a limit.
void clip_gradients(const TrainingSettings& settings, const torch::optim::Optimizer& optimizer);

}  // namespace firesteel::detail
