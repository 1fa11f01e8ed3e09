#pragma once

// The forward and the backward pass of a trainer, recorded once for each kind of batch. The
// optimizer, the scaler, clipping and the handlers run as always, on the gradients that come out.

#include <map>

#include "firesteel/train/capture/backends.h"
#include "firesteel/train/capture/model_watch.h"
#include "firesteel/train/training_core.h"

namespace firesteel::detail::capture {

inline constexpr const char* kTalksToRanks = "its batch norm talks to the other ranks";

class Capturer {
 public:
  Capturer(ModelView model, OptimizerRef optimizer, TrainingSettings settings,
           std::shared_ptr<GradScaler> scaler);

  /// Records anew when the engine's other steps train more or fewer tensors, which a lambda may
  /// use. Finding those again is then no sign of a step that changes each time.
  void follow_other_steps(at::TensorList parameters);
  /// If not, the step must run uncaptured.
  bool accepts(const Parts& batch, std::optional<c10::Device> device);
  /// Gives the gradients of a batch that it accepts to `accumulator`.
  Prediction run(const Parts& batch, ForwardPass forward,
                 c10::function_ref<Count(const Prediction&)> count_of,
                 GradientAccumulator& accumulator);
  /// Ends capture for good, and tells the user the first reason.
  void give_up(const std::string& reason);

 private:
  using Tensors = std::vector<at::Tensor>;

  enum class Mode : uint8_t {
    captures,
    only_runs,  ///< It records no more, and still weighs a window's batches as a recording does.
    off
  };
  /// Why the last recording was not kept. Two such in a row end the recording.
  enum class Setback : uint8_t { none, obstacle, new_leaves };

  // Its outputs are the loss, the parts of `y_pred`, the count's tensor, and a gradient for each
  // leaf.
  struct Entry {
    std::unique_ptr<Replay> replay;
    std::shared_ptr<const void> shell;
    std::optional<Count> count;  // Without its tensor.
    uint64_t last_use = 0;
  };

  /// The batch's defined tensors and then the loss scale, if there is one. Sets `key_`.
  Tensors inputs_of(const Parts& batch);
  Tensors run_passes(const Parts& batch, at::TensorList inputs, ForwardPass forward,
                     Prediction& made, bool finds_leaves = false);
  Tensors record(const Parts& batch, at::TensorList inputs, ForwardPass forward, Prediction& made);
  Tensors check(Replay& replay, const Parts& batch, at::TensorList inputs, ForwardPass forward);
  void make_room();
  void stop_recording(const std::string& reason);

  ModelView model_;
  OptimizerRef optimizer_;
  TrainingSettings settings_;
  std::shared_ptr<GradScaler> scaler_;
  c10::Device device_ = c10::kCPU;
  std::optional<ModelWatch> watch_;
  Workspace workspace_;
  std::map<std::vector<int64_t>, Entry> entries_;
  std::vector<int64_t> key_;
  at::Tensor scale_;
  double scale_value_ = 0;
  uint64_t steps_ = 0;
  uint64_t recordings_ = 0;
  int64_t trained_by_others_ = 0;
  Mode mode_ = Mode::captures;
  Setback setback_ = Setback::none;
  bool has_warned_of_cost_ = false;
};

}  // namespace firesteel::detail::capture
