#include "firesteel/train/capture/capturer.h"

#include <ATen/ATen.h>
#include <torch/csrc/autograd/anomaly_mode.h>

#include <algorithm>

#include "firesteel/amp/guarded_step.h"
#include "firesteel/devices/backend.h"
#include "firesteel/distributed/ranks.h"
#include "firesteel/optim/ties.h"
#include "firesteel/parallel/ranks/gradient_hooks.h"
#include "firesteel/parallel/ranks/sync_batch_norm.h"
#include "firesteel/train/capture/checking.h"
#include "firesteel/train/forward/fixed_model.h"

namespace firesteel::detail::capture {

Capturer::Capturer(ModelView model, OptimizerRef optimizer, TrainingSettings settings,
                   std::shared_ptr<GradScaler> scaler, std::shared_ptr<ShapeBudget> shapes)
    : model_(std::move(model)),
      optimizer_(std::move(optimizer)),
      settings_(std::move(settings)),
      scaler_(std::move(scaler)),
      shapes_(std::move(shapes)) {}

void Capturer::give_up(const std::string& reason) {
  if (std::exchange(mode_, CaptureMode::off) != CaptureMode::captures) return;
  if (!settings_.captures_by_default)
    warn("capture: the training step runs uncaptured, because ", reason);
  recordings_.clear();
}

// An uncaptured step weighs the batches of a window with other rounding. A resumed run tries to
// record again, and equals the unbroken one only if the later steps weigh as those tries do.
void Capturer::stop_recording(const std::string& reason) {
  give_up(reason);
  if (settings_.accumulation_steps > 1) mode_ = CaptureMode::only_runs;
}

// A check costs up to 8 replays where the CPU's kernels take the time, and up to 40 where the calls
// do.
void Capturer::begin_epoch() {
  constexpr size_t kLargeBytes = size_t{64} << 10U;
  uint64_t steps_to_pay = 0;
  for (const auto& entry : recordings_) {
    const graph::Graph& step = entry.second->traced.graph;
    size_t bytes = 0;
    for (const graph::MemoryBlock& block : step.blocks) bytes += block.bytes;
    steps_to_pay += device_.is_cpu() && bytes >= kLargeBytes * step.nodes.size() ? 800 : 4000;
  }
  rechecks_.begin_epoch(steps_to_pay);
}

void Capturer::follow_other_steps(at::TensorList parameters) {
  const int64_t trained = std::ranges::count_if(parameters, &at::Tensor::requires_grad);
  if (std::exchange(trained_by_others_, trained) != trained) watch_.reset();
}

bool Capturer::accepts(const Parts& batch, std::optional<c10::Device> device) {
  if (mode_ != CaptureMode::captures) replayer_.reset();
  if (mode_ == CaptureMode::off) return false;
  const bool has_moved = std::exchange(device_, device.value_or(c10::kCPU)) != device_;
  if (mode_ == CaptureMode::captures && (!replayer_ || has_moved)) {
    recordings_.clear();
    const bool is_tuned = settings_.tune_cpu && !settings_.check_capture;
    replayer_ = backend_of(device_).make_replayer(device_.index(), is_tuned);
    if (!replayer_) give_up("its device is not the CPU, CUDA or XLA");
  }
  if (const char* const obstacle = obstacle_in(batch, device_)) give_up(obstacle);
  if (mode_ != CaptureMode::off && (!watch_ || watch_->has_changed(*optimizer_))) {
    recordings_.clear();
    drop_repeats(*optimizer_);
    watch_.emplace(model_, *optimizer_);
    // The new watch must find those leaves again.
    if (setback_ == Setback::new_leaves) setback_ = Setback::none;
    if (has_peers() && (std::ranges::any_of(model_.tensors(), is_synchronized) ||
                        std::ranges::any_of(watch_->leaves(), is_synchronized))) {
      give_up(kTalksToRanks);
    }
  }
  if (mode_ == CaptureMode::off || watch_->leaves().empty()) return false;
  follow_conditions();
  const bool needs_autograd =
      settings_.captures_by_default && (torch::autograd::AnomalyMode::is_enabled() ||
                                        std::ranges::any_of(watch_->leaves(), has_user_hooks));
  if (needs_autograd && replayer_) replayer_->lend_memory();
  return !needs_autograd;
}

// All that decides the operators of a fixed model and a built-in loss, beside the batch, the modes
// and the weights. It stays out of `key_`, which must be the same in every process.
void Capturer::follow_conditions() {
  const auto* const fixed = dynamic_cast<const FixedModel*>(model_.module.get());
  if (fixed == nullptr) return;
  std::vector<int64_t> now;
  now.reserve(conditions_.size());
  now.push_back(fixed->revision());
  describe_surroundings(device_, now);
  const std::span<const std::byte> loss = settings_.loss_bytes;
  const size_t first = now.size();
  now.resize(first + loss.size() / sizeof(int64_t) + 1);
  std::ranges::copy(loss, reinterpret_cast<std::byte*>(&now[first]));
  if (now != conditions_) recordings_.clear();
  conditions_ = std::move(now);
}

CapturedStep Capturer::run(const Parts& batch, ForwardPass forward, Ending wanted) {
  rechecks_.count_step();
  CurrentStep step{{settings_, optimizer_, *watch_, batch, forward, scaler_ != nullptr},
                   inputs_of(batch),
                   wanted};
  if (mode_ == CaptureMode::captures && admits_shape()) {
    if (settings_.check_capture || !replayer_->takes_update()) step.wanted = Ending::gradients;
    std::shared_ptr<RecordedStep> recorded = find_recording(step);
    const bool is_checked = recorded && settings_.check_capture;
    const Recheck check = recorded && !is_checked && !settings_.captures_by_default
                              ? rechecks_.check_for(recorded->epoch)
                              : Recheck::none;
    if (!recorded) count_miss();
    if (!recorded || check != Recheck::none) recorded = record(step, std::move(recorded), check);
    if (recorded) replay(step, *recorded, is_checked, wanted);
  } else {
    if (replayer_ && settings_.captures_by_default) replayer_->lend_memory();
    if (replayer_) replayer_->make_room();
    step.outputs = step.body.run(step.inputs, step.made, /*finds_leaves=*/false);
  }

  const auto gradients = step.outputs.end() - std::ssize(leaves());
  step.made.loss = step.outputs[0];
  step.made.parts.tensors.assign(step.outputs.begin() + 1, gradients - 1);
  if (step.made.count) step.made.count->tensor = gradients[-1];
  step.outputs.erase(step.outputs.begin(), gradients);
  return {std::move(step.made), std::move(step.outputs), step.update.has_value()};
}

Capturer::Tensors Capturer::inputs_of(const Parts& batch) {
  key_.assign(batch.structure.begin(), batch.structure.end());
  watch_->describe_modes(key_);
  Tensors inputs;
  inputs.reserve(batch.tensors.size() + 1);
  for (const at::Tensor& tensor : batch.tensors) add_input(tensor, inputs, key_);
  if (scaler_ && GuardedStep::scale_ahead_of(*scaler_).defined()) {
    inputs.push_back(GuardedStep::scale_ahead_of(*scaler_));
  } else if (scaler_) {
    if (scaler_->get_scale() != scale_value_ || scale_.device() != device_) {
      scale_value_ = scaler_->get_scale();
      // A copy to a GPU would wait for it, and a lazy device would compile the number in.
      const c10::Device where = backend_of(device_).has_streams() ? device_ : c10::kCPU;
      scale_ = at::scalar_tensor(scale_value_, at::device(where).dtype(at::kFloat)).to(device_);
    }
    inputs.push_back(scale_);
  }
  return inputs;
}

// A lazy device compiles each shape in any case, which costs far more than a recording.
bool Capturer::admits_shape() {
  const bool is_free = backend_of(device_).is_lazy();
  const size_t most = settings_.captures_by_default && !is_free ? ShapeBudget::kMostByDefault
                                                                : ShapeBudget::kMostShapes;
  if (shapes_->admits(ShapeBudget::shape_of(key_), is_free, most)) return true;
  count_miss();
  return false;
}

void Capturer::count_miss() {
  ++misses_;
  const uint64_t steps = rechecks_.steps();
  if (misses_ <= ShapeBudget::kMostShapes || 4 * misses_ <= steps) return;
  if (settings_.captures_by_default || std::exchange(has_warned_of_cost_, true)) return;
  warn("capture: ", misses_, " of ", steps, " steps found no recording, so capture gains little;",
       " give the batches fewer shapes, and change the model's tensors in place");
}

void Capturer::plan_update(CurrentStep& step, const RecordedStep& recorded) {
  step.update = step.wanted == Ending::gradients
                    ? std::nullopt
                    : FusedUpdate::for_graph(*optimizer_, recorded.has_gradient, device_);
}

std::shared_ptr<RecordedStep> Capturer::find_recording(CurrentStep& step) {
  const auto found = recordings_.find(key_);
  if (found == recordings_.end()) return nullptr;
  RecordedStep& recorded = *found->second;
  if (!recorded.is_stale()) {
    plan_update(step, recorded);
    // A back end that takes the update makes its replays from the graph alone, without the body.
    if ((!step.update || step.update->signature() == recorded.update_signature) &&
        recorded.compile(step.ending(), *replayer_, step.inputs, {}).empty()) {
      return found->second;
    }
  }
  recordings_.erase(found);
  return nullptr;
}

bool Capturer::replay_and_update(CurrentStep& step, const RecordedStep& recorded, Ending wanted) {
  auto* const replay = dynamic_cast<UpdatingReplay*>(&recorded.replay(step.ending()));
  if (replay == nullptr || wanted == Ending::gradients) return false;
  step.update = FusedUpdate::for_graph(*optimizer_, recorded.has_gradient, device_);
  if (!step.update) return false;
  const auto launch = [&](at::TensorList outputs, at::TensorList numbers) {
    step.body.apply(*step.update, outputs, numbers);
  };
  UpdateCalls calls{step.update->kernel_key(), step.update->changing_rates(), launch};
  if (wanted == Ending::update) calls.unused_outputs = recorded.stepped_outputs;
  step.outputs = replay->run_and_update(step.inputs, calls);
  return true;
}

void Capturer::replay(CurrentStep& step, const RecordedStep& recorded, bool is_checked,
                      Ending wanted) {
  Replay& replay = recorded.replay(step.ending());
  if (is_checked) {
    CheckedRun checked = run_checked(replay, recorded.effects, step.body, step.inputs);
    if (!checked.difference.empty()) {
      fail("check_capture", "the step and its replay differ in ", checked.difference,
           ". The model or the loss depends on something that is not a tensor, such as a"
           " counter or a scheduled number; keep that in a tensor and change it in place, or"
           " set .capture = false");
    }
    step.outputs = std::move(checked.outputs);
  } else if (!replay_and_update(step, recorded, wanted)) {
    step.outputs =
        replay.run(step.inputs, step.update ? step.update->rates() : std::vector<double>());
  }
  if (step.update) step.update->count_step();
  step.made.shell = recorded.shell;
  step.made.count = recorded.count;
}

}  // namespace firesteel::detail::capture
