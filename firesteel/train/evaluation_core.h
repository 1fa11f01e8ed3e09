#pragma once

#include <c10/util/FunctionRef.h>

#include <vector>

#include "firesteel/amp/autocast.h"
#include "firesteel/checkpoint/modules/module_state.h"
#include "firesteel/engine/engine_base.h"
#include "firesteel/parallel/sharing.h"
#include "firesteel/train/forward/model_view.h"
#include "firesteel/train/forward/parts.h"

namespace firesteel::detail {

namespace capture {
class ForwardCapturer;
}

struct EvaluationSettings {
  std::optional<c10::Device> device;
  AmpMode amp_mode;
  bool deterministic;
  std::optional<int64_t> replicas;
  std::vector<ModuleRef> modules;
  /// Whether a function of the user's may call modules whose mode the step does not set.
  bool check_mode;
  /// Empty if the user has not chosen.
  std::optional<bool> capture;
  /// Whether the step runs only a FixedModel, and no function of the user's.
  bool is_fixed;
  bool channels_last;
  bool tune_cpu;
};

/// The untyped part of the evaluation step.
class FIRESTEEL_API EvaluationCore {
 public:
  EvaluationCore(ModelView model, EvaluationSettings settings);

  void attach(EngineBase& engine) const;
  /// Looks again at the start of a run, since the model may have moved or changed its mode.
  std::optional<c10::Device> device(const StateBase& state);
  /// How the step is shared, on the device that `device` last returned.
  const Sharing& sharing() const { return *sharing_; }
  /// Runs `forward`, or a replay of it, in evaluation mode with no gradients. The first `inputs` of
  /// the batch's tensors are the model's. They tell the device of a model that has none.
  Prediction step(Parts& batch, size_t inputs, ForwardPass forward);

  /// Is given each batch that a shared engine has evaluated.
  static void count_samples(const EngineBase& engine, const Parts& batch);

 private:
  void settle_model();
  Prediction run_watched(at::TensorList tensors, ForwardPass forward);

  std::vector<ModelView> models_;  // The model, and then the named modules.
  EvaluationSettings settings_;
  std::optional<c10::Device> device_;
  std::shared_ptr<const Sharing> sharing_;
  std::shared_ptr<capture::ForwardCapturer> capturer_;  // Null without capture.
  bool checks_next_ = true;
};

}  // namespace firesteel::detail
