#pragma once

// What makes the supervised engines data-parallel under a launcher, beside the accumulator, which
// averages the gradients.

#include "firesteel/engine/engine_base.h"
#include "firesteel/optim/accumulator.h"
#include "firesteel/train/forward/model_view.h"
#include "firesteel/train/forward/parts.h"

namespace firesteel::detail {

/// Each run starts from rank 0's weights, and ends with its buffers. Each rank gets random numbers
/// of its own.
void share_training(EngineBase& engine, const ModelView& model, const OptimizerRef& optimizer,
                    const std::function<std::vector<at::Tensor>()>& more_buffers);

/// Each run evaluates rank 0's model, on each sample once.
void share_evaluation(EngineBase& engine, const ModelView& model);

/// Lets the evaluator's metrics tell whether all ranks were given the same samples.
void follow_samples(EngineBase& engine);
void note_samples(const EngineBase& engine, const Parts& batch);

/// The mean of the ranks' losses by their counts, or the sum of sums. With no other rank, `loss`
/// itself.
at::Tensor loss_of_all_ranks(const at::Tensor& loss, const Count& count);

/// The tensors among the values, each once.
std::vector<at::Tensor> tensors_in(const Dict& named);

}  // namespace firesteel::detail
