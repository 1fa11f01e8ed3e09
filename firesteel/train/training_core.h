#pragma once

// The one training step, for every precision and device. The typed step gives it a forward pass.

#include <c10/util/FunctionRef.h>

#include "firesteel/engine/engine_base.h"
#include "firesteel/train/model_view.h"
#include "firesteel/train/options.h"

namespace firesteel::detail {

struct TrainingSettings {
  std::optional<c10::Device> device;
  bool deterministic;
  AmpMode amp_mode;
  ScalerOption scaler;
  int64_t accumulation_steps;
  Tail tail;
  std::optional<double> clip_grad_norm;
  std::optional<double> clip_grad_value;
};

class FIRESTEEL_API TrainingCore : public std::enable_shared_from_this<TrainingCore> {
 public:
  struct Loss {
    at::Tensor value;
    Count count;
  };

  TrainingCore(ModelView model, OptimizerRef optimizer, TrainingSettings settings);

  /// Does nothing if this is the engine that it is attached to.
  void attach(EngineBase& engine);
  std::optional<c10::Device> device() const { return device_; }
  /// An optimizer that takes a closure calls `forward` several times.
  void step(EngineBase& engine, c10::function_ref<Loss()> forward);

 private:
  void find_device();
  Loss run_forward(c10::function_ref<Loss()> forward) const;
  void step_with_closure(EngineBase& engine, c10::function_ref<Loss()> forward);
  void close_window(EngineBase& engine);
  void clip() const;

  ModelView model_;
  OptimizerRef optimizer_;
  TrainingSettings settings_;
  bool needs_closure_;
  std::optional<c10::Device> device_;
  std::shared_ptr<GradScaler> scaler_;
  std::shared_ptr<GradientAccumulator> accumulator_;
  const StateBase* attached_to_ = nullptr;
  HandlerHandle attachment_;
};

}  // namespace firesteel::detail
