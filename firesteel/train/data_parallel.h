#pragma once

// Calls a step's `Sharing` at the events of its engine. The accumulator exchanges the gradients.

#include "firesteel/engine/engine_base.h"
#include "firesteel/optim/accumulator.h"
#include "firesteel/parallel/sharing.h"
#include "firesteel/train/forward/model_view.h"
#include "firesteel/train/forward/parts.h"

namespace firesteel::detail {

/// What the handlers need of a training step.
struct SharedTraining {
  ModelView model;
  OptimizerRef optimizer;
  /// These two are asked at each use, since the model may move between runs.
  std::function<const Sharing&()> sharing;
  std::function<std::optional<c10::Device>()> device;
  /// The buffers that the step's functions write, and no module holds.
  std::function<std::vector<at::Tensor>()> more_buffers;
};

/// Each run starts from the main process's weights, and ends with its buffers. Processes that read
/// other samples get random numbers of their own, and hosts get the first one's.
void share_training(EngineBase& engine, const SharedTraining& step);

/// Each run evaluates the main process's `models`, on each sample once.
void share_evaluation(EngineBase& engine, const std::vector<ModelView>& models,
                      const std::shared_ptr<const Sharing>& sharing,
                      std::optional<c10::Device> device);

/// Adds a batch to the digest by which metrics tell whether all ranks were given the same samples.
void note_samples(const EngineBase& engine, const Parts& batch);

/// The mean of the ranks' losses by their counts, or the sum of sums. With no other rank, `loss`
/// itself, and the count is not read.
at::Tensor loss_of_all_ranks(const Sharing& sharing, const at::Tensor& loss, const Count& count);

/// The tensors among the values, each once.
std::vector<at::Tensor> tensors_in(const Dict& named);

}  // namespace firesteel::detail
