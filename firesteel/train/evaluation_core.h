#pragma once

#include <c10/util/FunctionRef.h>

#include "firesteel/amp/autocast.h"
#include "firesteel/engine/engine_base.h"
#include "firesteel/train/model_view.h"

namespace firesteel::detail {

/// The untyped part of the evaluation step.
class FIRESTEEL_API EvaluationCore {
 public:
  EvaluationCore(ModelView model, std::optional<c10::Device> device, AmpMode amp_mode,
                 bool deterministic);

  void attach(EngineBase& engine) const;
  /// Looks again at the start of a run, since the model may have moved.
  std::optional<c10::Device> device(const StateBase& state);
  /// Calls `forward` in evaluation mode with no gradients. `input` tells the device of a model that
  /// has none.
  void step(const at::Tensor& input, c10::function_ref<void()> forward) const;

 private:
  void find_device();

  ModelView model_;
  std::optional<c10::Device> wanted_;
  std::optional<c10::Device> device_;
  AmpMode amp_mode_;
  bool deterministic_;
};

}  // namespace firesteel::detail
