#pragma once

#include <span>
#include <typeinfo>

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
  /// Whether capture is on though nobody asked for it. It must then change nothing but the speed.
  bool captures_by_default = false;
  /// The loss module's memory, which changes when its options do. Empty unless it is LibTorch's.
  std::span<const std::byte> loss_bytes{};
};

/// Whether that is the class of one of LibTorch's losses, such as `torch::nn::MSELossImpl`.
FIRESTEEL_API bool is_builtin_loss(const std::type_info& type);

/// Clips the gradients of the optimizer's parameters, if `settings` has a limit.
void clip_gradients(const TrainingSettings& settings, const torch::optim::Optimizer& optimizer);

}  // namespace firesteel::detail
