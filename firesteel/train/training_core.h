#pragma once

// The one training step, for every precision and device. The typed step gives it a forward pass.

#include <c10/util/FunctionRef.h>

#include <span>

#include "firesteel/engine/engine_base.h"
#include "firesteel/train/model_view.h"
#include "firesteel/train/options.h"
#include "firesteel/train/parts.h"

namespace firesteel::detail {

namespace capture {
class Capturer;
}
namespace cpu {
class MemoryKeeper;
}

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
  /// Puts the channels of the model's inputs last, if the settings say so.
  void lay_out(std::span<at::Tensor> inputs) const;
  /// An optimizer that takes a closure calls `forward` several times, and this returns the first
  /// prediction. A step that is replayed does not call it.
  Prediction step(EngineBase& engine, const Parts& batch, ForwardPass forward, const Count& count);
  /// For a forward pass that depends on more than a batch, and so cannot be captured.
  void step(EngineBase& engine, c10::function_ref<Loss()> forward);

 private:
  /// Runs the forward and the backward pass, into the accumulator.
  using Passes = c10::function_ref<Loss()>;

  void settle_model();
  bool is_tuned() const;
  void run_backward(const Loss& loss);
  void run_step(EngineBase& engine, Passes passes);
  void step_with_closure(EngineBase& engine, Passes passes);
  void close_window(EngineBase& engine);
  void finish_step(EngineBase& engine, bool stepped);
  void clip() const;

  ModelView model_;
  OptimizerRef optimizer_;
  TrainingSettings settings_;
  bool needs_closure_;
  std::optional<c10::Device> device_;
  std::shared_ptr<GradScaler> scaler_;
  std::shared_ptr<GradientAccumulator> accumulator_;
  std::shared_ptr<cpu::MemoryKeeper> keeper_;
  std::shared_ptr<capture::Capturer> capturer_;  // Null without capture.
  const StateBase* attached_to_ = nullptr;
  HandlerHandle attachment_;
};

}  // namespace firesteel::detail
