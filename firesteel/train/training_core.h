#pragma once

// The one training step, for every precision and device. The typed step gives it a forward pass.

#include <c10/util/FunctionRef.h>

#include <span>

#include "firesteel/engine/engine_base.h"
#include "firesteel/parallel/sharing.h"
#include "firesteel/train/forward/model_view.h"
#include "firesteel/train/forward/parts.h"
#include "firesteel/train/forward/settings.h"

namespace firesteel::detail {

namespace capture {
class Capturer;
enum class Ending : uint8_t;
}  // namespace capture
namespace cpu {
class MemoryKeeper;
}

struct StepState;
struct TrainingSteps;

class FIRESTEEL_API TrainingCore : public std::enable_shared_from_this<TrainingCore> {
 public:
  /// `rehearse` runs a forward pass on the batch of an outline, or throws.
  TrainingCore(ModelView model, OptimizerRef optimizer, TrainingSettings settings,
               std::function<void(const Value& batch, std::optional<c10::Device>)> rehearse);

  /// Does nothing if it is attached to this engine already.
  void attach(EngineBase& engine);
  std::optional<c10::Device> device() const { return device_; }
  /// How the step is shared. It is chosen again only if a run finds the model on another device.
  const Sharing& sharing() const { return *sharing_; }
  /// Whether a batch's count matters: its window has other batches, or other ranks have.
  bool needs_count() const;
  /// Puts the channels of the model's inputs last, if the settings say so.
  void lay_out(std::span<at::Tensor> inputs) const;
  /// An optimizer that takes a closure calls `forward` several times, and this returns the first
  /// prediction. A step that is replayed does not call it.
  /// The batch counts as `count` unless the prediction has a count. `outline` gives the batch as a
  /// Value.
  Prediction step(EngineBase& engine, const Parts& batch, ForwardPass forward, const Count& count,
                  c10::function_ref<Value()> outline);
  /// For a forward pass that depends on more than its batch.
  void forgo_capture(const char* reason);
  /// Says that its engine's iterations hold no other code, which could look at the step's outcome.
  void own_iterations() { owns_iterations_ = true; }

 private:
  struct Loss {
    at::Tensor value;
    Count count;
    bool has_updated = false;  // A replay has clipped and stepped too.
  };
  /// Runs the forward and the backward pass, into the accumulator.
  using Passes = c10::function_ref<Loss()>;

  void settle_model();
  bool is_tuned() const;
  void look_before_step(const Parts& batch, ForwardPass predict);
  Count count_of(const Prediction& made, const Count& otherwise) const;
  std::vector<at::Tensor> parameters_of_other_steps() const;
  capture::Ending ending_for(const EngineBase& engine, const Count& count) const;
  Prediction run_uncaptured(const Parts& batch, ForwardPass predict, const Count& count);
  void run_step(EngineBase& engine, Passes own_passes);
  void step_with_closure(EngineBase& engine, Passes passes);
  void close_window(EngineBase& engine, bool has_updated = false);
  bool may_run_ahead(const EngineBase& engine) const;
  void run_ahead(EngineBase& engine, const std::shared_ptr<GuardedStep>& step);
  void finish_step(EngineBase& engine, bool stepped);

  ModelView model_;
  OptimizerRef optimizer_;
  TrainingSettings settings_;
  bool needs_closure_;
  bool owns_iterations_ = false;
  std::optional<c10::Device> device_;
  std::shared_ptr<const Sharing> sharing_;
  std::shared_ptr<GradScaler> scaler_;
  std::shared_ptr<StepState> state_;
  GradientAccumulator* accumulator_;  // That of `state_`.
  std::shared_ptr<cpu::MemoryKeeper> keeper_;
  std::shared_ptr<capture::Capturer> capturer_;  // Null without capture.
  // Of the engine that called last.
  const StateBase* attached_to_ = nullptr;
  std::weak_ptr<TrainingSteps> steps_;
  bool watches_next_ =
      true;  // Whether the next forward pass is watched for the tensors that it writes.
};

}  // namespace firesteel::detail
