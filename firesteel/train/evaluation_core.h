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

struct EvaluationSettings {
  std::optional<c10::Device> device;
  AmpMode amp_mode;
  bool deterministic;
  std::optional<int64_t> replicas;
  std::vector<ModuleRef> modules;
  /// Whether a function of the user's may call modules whose mode the step does not set.
  bool check_mode;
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
  /// Calls `forward` in evaluation mode with no gradients. `inputs` are its batch, and tell the
  /// device of a model that has none.
  void step(at::TensorList inputs, c10::function_ref<void()> forward);

  /// Is given each batch that a shared engine has evaluated.
  static void count_samples(const EngineBase& engine, const Parts& batch);

 private:
  void find_device();

  std::vector<ModelView> models_;  // The model, and then the named modules.
  EvaluationSettings settings_;
  std::optional<c10::Device> device_;
  std::shared_ptr<const Sharing> sharing_;
  bool checks_next_ = true;
};

}  // namespace firesteel::detail
