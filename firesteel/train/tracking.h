#pragma once

#include "firesteel/engine/engine_base.h"
#include "firesteel/optim/wide_weights.h"
#include "firesteel/train/callable_state.h"
#include "firesteel/train/capture/shape_budget.h"
#include "firesteel/train/training_core.h"

namespace firesteel::detail {

/// All of a training step that a checkpoint holds.
struct StepState {
  ModelView model;
  OptimizerRef optimizer;
  std::shared_ptr<GradScaler> scaler;  ///< May be null.
  GradientAccumulator accumulator;
  CallableState callables;
  /// For an optimizer of LibTorch's. Firesteel's keep their own.
  WideWeights wide{};
  /// True while a window that was loaded from a checkpoint of format 1 is open. Its batches were
  /// weighted by their samples, so the rest of them must be too.
  bool counts_samples = false;
  std::shared_ptr<capture::ShapeBudget> shapes{};  ///< Null without capture.
};

/// Makes `step` part of the engine's state.
void track_training(EngineBase& engine, const std::shared_ptr<StepState>& step,
                    const TrainingSettings& settings);

}  // namespace firesteel::detail
