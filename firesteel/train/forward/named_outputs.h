#pragma once

// The compiled part of a step whose batch, or whose model's output, is a Dict.

#include <c10/util/FunctionRef.h>

#include <optional>

#include "firesteel/core/supervised_output.h"
#include "firesteel/engine/engine_base.h"
#include "firesteel/optim/count.h"
#include "firesteel/train/forward/fixed_model.h"

namespace firesteel::detail {

/// Where a step's loss is computed. An evaluator takes whatever the model has.
enum class LossPlace : uint8_t { outside, in_model, either };

/// The batch without `target`, and that or else `labels`, which is undefined if it has neither.
FIRESTEEL_API std::pair<Dict, at::Tensor> split_named(Dict batch);
/// Throws if a Dict has given the loss no `y`.
FIRESTEEL_API void require_target(const Dict& x, const at::Tensor& y);

/// Calls `forward` with `x`, which is a Dict, a List or one input, and with `y` too if the model
/// has inputs left for it.
FIRESTEEL_API Dict call_fixed(const FixedModel& model, c10::function_ref<Dict(const Dict&)> forward,
                              const Value& x, const Value& y, LossPlace place);

/// `logits`, or else the first output that is no loss. Undefined if there is none.
FIRESTEEL_API at::Tensor prediction_in(const Dict& outputs, std::string_view loss = "loss");
/// As that, but throws if there is none.
FIRESTEEL_API at::Tensor require_prediction_in(const Dict& outputs);
/// Whether `prediction_in` has to choose among several.
FIRESTEEL_API bool has_several_predictions(const Dict& outputs);

struct OutputRequest {
  /// The output that a trainer minimizes. Empty for an evaluator, which reads all losses.
  std::optional<std::string> loss;
  at::Tensor y;
  int64_t samples = 1;
  bool wants_count = true;
  /// Whether `y_pred` must stay what it is, as when a function of the user's has made it.
  bool has_own_prediction = false;
  bool keeps_prediction = true;
  /// Whether it is also kept if it has scores for each token.
  bool keeps_token_scores = true;
};

struct OutputReading {
  at::Tensor loss;  ///< The one that was asked for, with its graph.
  std::optional<Count> count;
  /// For `standard_output`. It is all that a recording needs to keep.
  Dict summary;
};

/// Calls `model`, and watches which of LibTorch's loss operators it runs. Those say what its loss
/// is the mean of, and which labels it compared with which scores.
FIRESTEEL_API OutputReading read_outputs(c10::function_ref<Dict()> model,
                                         const OutputRequest& request);

struct StepFacts {
  Dict summary;
  /// `x`, if it is a Dict, and otherwise its first tensor.
  Value x;
  at::Tensor y;
  /// A trainer's.
  at::Tensor loss;
  /// For a loss whose operators do not say what it is the mean of.
  Count count = 1;
};

/// Also tells the engine's metrics what they cannot see in it.
FIRESTEEL_API SupervisedOutput standard_output(EngineBase& engine, const StepFacts& facts);

struct MetricNeeds {
  bool prediction = false;
  bool losses = false;
};

/// What the metrics that are attached to the engine read.
FIRESTEEL_API MetricNeeds metric_needs(const EngineBase& engine);

}  // namespace firesteel::detail
