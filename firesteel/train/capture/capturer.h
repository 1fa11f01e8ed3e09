#pragma once

// A trainer's step, traced once for each shape of batch and then replayed. docs/capture.md says
// what users may rely on.

#include <map>

#include "firesteel/train/capture/recheck_schedule.h"
#include "firesteel/train/capture/recorded_step.h"
#include "firesteel/train/capture/shape_budget.h"
#include "firesteel/train/capture/step_body.h"
#include "firesteel/train/capture/step_inputs.h"

namespace firesteel::detail::capture {

inline constexpr const char* kTalksToRanks = "its batch norm talks to the other ranks";

struct CapturedStep {
  Prediction made;
  /// One for each of the capturer's `leaves`.
  std::vector<at::Tensor> gradients;
  /// Whether the gradients have been clipped, and the optimizer has stepped.
  bool has_updated = false;
};

class Capturer {
 public:
  Capturer(ModelView model, OptimizerRef optimizer, TrainingSettings settings,
           std::shared_ptr<GradScaler> scaler, std::shared_ptr<ShapeBudget> shapes);

  void begin_run(bool is_trial) { rechecks_.begin_run(is_trial); }
  void begin_epoch();
  /// Records anew when the engine's other steps train more or fewer tensors, which a lambda may
  /// use. Finding those again is then no sign of a step that changes each time.
  void follow_other_steps(at::TensorList parameters);
  /// If not, the step must run uncaptured.
  bool accepts(const Parts& batch, std::optional<c10::Device> device);
  /// Takes a step on a batch that it accepts. It goes as far as `wanted` if the optimizer and the
  /// device allow that, and otherwise ends with the gradients.
  CapturedStep run(const Parts& batch, ForwardPass forward, Ending wanted);
  /// The tensors that the step gives gradients to.
  const std::vector<at::Tensor>& leaves() const { return watch_->leaves(); }
  /// Ends capture for good, and tells the user the first reason.
  void give_up(const std::string& reason);

 private:
  using Tensors = std::vector<at::Tensor>;

  enum class CaptureMode : uint8_t {
    captures,
    only_runs,  ///< It records no more, and still weighs a window's batches as a recording does.
    off
  };
  /// Why the last recording was not kept. Two such in a row end the recording.
  enum class Setback : uint8_t { none, obstacle, new_leaves };

  /// The step that is being taken.
  struct CurrentStep {
    StepBody body;
    Tensors inputs;
    Ending wanted;
    std::optional<FusedUpdate> update;  // Set if the replay is to take the optimizer's step.
    Prediction made;
    Tensors outputs;  // Empty until the step has been computed.

    Ending ending() const { return update ? wanted : Ending::gradients; }
  };

  /// Drops the recordings of a fixed model that would now call other operators.
  void follow_conditions();
  /// Also sets `key_`.
  Tensors inputs_of(const Parts& batch);
  bool admits_shape();
  /// The recording that can take this step, or null.
  std::shared_ptr<RecordedStep> find_recording(CurrentStep& step);
  void plan_update(CurrentStep& step, const RecordedStep& recorded);
  /// Traces the step. Returns the recording to replay, which is `earlier` if that does the same, or
  /// null if the traced run has to serve as the step.
  std::shared_ptr<RecordedStep> record(CurrentStep& step, std::shared_ptr<RecordedStep> earlier,
                                       Recheck check);
  graph::Trace trace(CurrentStep& step, graph::TracedBody body, const InputCopies& copies,
                     RecordedStep& recorded);
  /// Goes on from a check that found `change`, and whose run was taken back. `now` is its trace, or
  /// null if it met an obstacle. Returns what `record` does.
  std::shared_ptr<RecordedStep> settle_doubt(CurrentStep& step,
                                             std::shared_ptr<RecordedStep> earlier,
                                             RecordedStep* now, const std::string& change,
                                             Recheck check);
  /// Whether the replay of `earlier` gives what the step gives now. It has no effect.
  bool gives_same_results(const CurrentStep& step, RecordedStep& earlier);
  void follow_change(const std::string& change, Recheck check, uint64_t traced_epoch);
  void keep(const std::shared_ptr<RecordedStep>& recorded, const std::string& obstacle,
            bool has_new_leaves);
  /// `wanted` is how far the trainer lets the step go.
  void replay(CurrentStep& step, const RecordedStep& recorded, bool is_checked, Ending wanted);
  /// Returns false, and does nothing, unless the replay can go on with the optimizer's step.
  bool replay_and_update(CurrentStep& step, const RecordedStep& recorded, Ending wanted);
  void count_miss();
  void stop_recording(const std::string& reason);

  ModelView model_;
  OptimizerRef optimizer_;
  TrainingSettings settings_;
  std::shared_ptr<GradScaler> scaler_;
  std::shared_ptr<ShapeBudget> shapes_;
  c10::Device device_ = c10::kCPU;
  std::optional<ModelWatch> watch_;
  std::unique_ptr<Replayer> replayer_;
  std::map<std::vector<int64_t>, std::shared_ptr<RecordedStep>> recordings_;
  RecheckSchedule rechecks_;
  std::vector<int64_t> key_;  // Describes the batch and the modules' modes.
  std::vector<int64_t> conditions_;
  at::Tensor scale_;
  double scale_value_ = 0;
  uint64_t misses_ = 0;  // The steps that found no recording.
  int64_t trained_by_others_ = 0;
  CaptureMode mode_ = CaptureMode::captures;
  Setback setback_ = Setback::none;
  bool has_warned_of_cost_ = false;
};

}  // namespace firesteel::detail::capture
