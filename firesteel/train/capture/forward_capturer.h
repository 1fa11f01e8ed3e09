#pragma once

// A forward pass with no gradients, traced once for each shape of batch and then replayed. It
// serves the evaluator, and each thread of a Predictor. docs/inference.md says what users may rely
// on.

#include <c10/core/Stream.h>

#include <atomic>
#include <map>

#include "firesteel/devices/backend.h"
#include "firesteel/train/capture/model_watch.h"
#include "firesteel/train/capture/recorded_step.h"
#include "firesteel/train/capture/shape_budget.h"
#include "firesteel/train/forward/fixed_model.h"

namespace firesteel::detail::capture {

struct ForwardSettings {
  /// Names the function in messages, as "the evaluator's step" does.
  const char* subject;
  /// Empty if the user has not chosen. It is then on for a fixed model, and gives no warning.
  std::optional<bool> capture;
  /// Whether the function runs only a FixedModel, so that it need not be checked for changes.
  bool is_fixed;
  bool is_tuned;
  /// Whether other threads call the function too. A traced run that draws random numbers or changes
  /// a tensor is then not taken back, since that would take back their work as well.
  bool is_shared = false;
  /// Copies of the settings give one warning among them.
  std::shared_ptr<std::atomic<bool>> has_warned = std::make_shared<std::atomic<bool>>();

  bool captures() const { return capture.value_or(is_fixed); }
};

/// One thread at a time may use it.
class ForwardCapturer {
 public:
  /// `models` are the model, and the modules that it calls.
  ForwardCapturer(std::vector<ModelView> models, ForwardSettings settings);

  /// From now on, each recording is checked before its next replay. Shapes are admitted as if none
  /// had come yet, so that a run's results do not depend on earlier runs.
  void begin_run();
  /// Lets go of large activations' memory, until the next replay.
  void lend_memory();
  /// Drops the recordings if the models have other modules or tensors. Call it before each `run`.
  const ModelWatch& follow_models();
  /// Gives what `forward` does. Call it with no gradients.
  Prediction run(const Parts& batch, c10::Device device, ForwardPass forward);

  /// For a checkpoint in the middle of a run.
  ShapeBudget& shapes() { return shapes_; }

 private:
  struct Recording : RecordedStep {
    int64_t shape = 0;  ///< As the budget names its key.
  };

  /// If not, the call must run uncaptured.
  bool accepts(const Parts& batch, c10::Device device);
  /// Sets `key_`, `inputs_` and `places_`.
  void take_inputs(const Parts& batch);
  size_t most_shapes() const;
  bool admits(int64_t shape);
  Recheck check_for(const RecordedStep& recorded);
  /// Traces the call, to make a recording or to check `earlier`, and returns the call's result.
  Prediction record(const Parts& batch, ForwardPass forward, RecordedStep* earlier, Recheck check);
  graph::Trace trace(at::TensorList copies, graph::TracedBody body);
  /// The batch's tensors, with one of `inputs` in the place of each that is defined.
  std::vector<at::Tensor> batch_of(const Parts& batch, at::TensorList inputs) const;
  /// Drops all recordings if `now` differs from `earlier`, and returns whether it does not.
  bool confirms(RecordedStep& earlier, const RecordedStep& now, Recheck check);
  RecordedStep& keep(RecordedStep recorded);
  Prediction replay(const RecordedStep& recorded);
  void count_miss();
  void give_up(const std::string& reason);

  template <class... Words>
  void warn_once(const Words&... words) const {
    if (settings_.capture && !settings_.has_warned->exchange(true)) warn("capture: ", words...);
  }

  std::vector<ModelView> models_;
  ForwardSettings settings_;
  const FixedModel* fixed_;  // Null for any other model.
  int64_t revision_ = 0;
  std::optional<ModelWatch> watch_;
  c10::Device device_ = c10::kCPU;
  const Backend* backend_ = nullptr;
  std::optional<c10::Stream> stream_;  // Of the last call, on a device that has streams.
  std::unique_ptr<Replayer> replayer_;
  std::map<std::vector<int64_t>, Recording> recordings_;
  ShapeBudget shapes_;
  RecheckSchedule rechecks_;
  std::vector<int64_t> key_;        // Describes the batch, the modules' modes and the surroundings.
  std::vector<at::Tensor> inputs_;  // The batch's defined tensors, each once.
  std::vector<size_t> places_;      // For each of the batch's tensors, its index in `inputs_`.
  uint64_t misses_ = 0;             // The calls that found no recording.
  bool is_on_;
  bool met_obstacle_ = false;  // In the last trace.
};

}  // namespace firesteel::detail::capture
