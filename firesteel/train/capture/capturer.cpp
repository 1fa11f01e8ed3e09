#include "firesteel/train/capture/capturer.h"

#include <ATen/ATen.h>
#include <c10/util/ScopeExit.h>

#include <algorithm>

#include "firesteel/backends/xla/aten/replay.h"
#include "firesteel/distributed/ranks.h"
#include "firesteel/distributed/step_context.h"
#include "firesteel/optim/gradients.h"
#include "firesteel/parallel/ranks/sync_batch_norm.h"
#include "firesteel/train/capture/checking.h"

namespace firesteel::detail::capture {
namespace {

constexpr size_t kMostRecordings = 64;

const char* obstacle_in(const Parts& batch, c10::Device device) {
  if (!device.is_cpu() && !device.is_cuda() && !device.is_xla()) {
    return "its device is not the CPU, CUDA or XLA";
  }

  if (batch.is_opaque) return "its batch is more than tensors, numbers, strings and containers";
  for (const at::Tensor& tensor : batch.tensors) {
    if (!tensor.defined()) continue;
    if (tensor.device() != device) return "a tensor of its batch is not on the model's device";
    if (tensor.requires_grad()) return "a tensor of its batch requires a gradient";
    if (tensor.layout() != at::kStrided || tensor.is_nested() || tensor.is_quantized()) {
      return "a tensor of its batch is sparse, nested or quantized";
    }
  }
  return nullptr;
}

}  // namespace

Capturer::Capturer(ModelView model, OptimizerRef optimizer, TrainingSettings settings,
                   std::shared_ptr<GradScaler> scaler)
    : model_(std::move(model)),
      optimizer_(std::move(optimizer)),
      settings_(std::move(settings)),
      scaler_(std::move(scaler)) {}

void Capturer::give_up(const std::string& reason) {
  if (std::exchange(mode_, Mode::off) != Mode::captures) return;
  warn("capture: the training step runs uncaptured, because ", reason);
  entries_.clear();
  workspace_ = {};
}

// An uncaptured step weighs the batches of a window with other rounding. A resumed run tries to
// record again, and equals the unbroken one only if the later steps weigh as those tries do.
void Capturer::stop_recording(const std::string& reason) {
  give_up(reason);
  if (settings_.accumulation_steps > 1) mode_ = Mode::only_runs;
}

void Capturer::follow_other_steps(at::TensorList parameters) {
  const int64_t trained = std::ranges::count_if(parameters, &at::Tensor::requires_grad);
  if (std::exchange(trained_by_others_, trained) != trained) watch_.reset();
}

bool Capturer::accepts(const Parts& batch, std::optional<c10::Device> device) {
  if (mode_ == Mode::off) return false;
  device_ = device.value_or(c10::kCPU);
  if (const char* const obstacle = obstacle_in(batch, device_)) {
    give_up(obstacle);
    return false;
  }
  if (!watch_ || watch_->has_changed(*optimizer_)) {
    entries_.clear();
    watch_.emplace(model_, *optimizer_);
    if (setback_ == Setback::new_leaves)
      setback_ = Setback::none;  // The new watch must find them again.
    if (has_peers() && (std::ranges::any_of(model_.tensors(), is_synchronized) ||
                        std::ranges::any_of(watch_->leaves(), is_synchronized))) {
      give_up(kTalksToRanks);
      return false;
    }
  }
  return !watch_->leaves().empty();
}

Capturer::Tensors Capturer::inputs_of(const Parts& batch) {
  key_.assign(batch.structure.begin(), batch.structure.end());
  watch_->describe_modes(key_);
  Tensors inputs;
  inputs.reserve(batch.tensors.size() + 1);
  for (const at::Tensor& tensor : batch.tensors) {
    key_.push_back(tensor.defined() ? tensor.dim() : -1);
    if (!tensor.defined()) continue;
    const bool is_dense =
        tensor.is_non_overlapping_and_dense() && !tensor.is_conj() && !tensor.is_neg();
    const at::Tensor& input = inputs.emplace_back(is_dense ? tensor : tensor.clone());
    key_.push_back(static_cast<int64_t>(input.scalar_type()));
    key_.insert(key_.end(), input.sizes().begin(), input.sizes().end());
    key_.insert(key_.end(), input.strides().begin(), input.strides().end());
  }
  if (scaler_) {
    if (scaler_->get_scale() != scale_value_ || scale_.device() != device_) {
      scale_value_ = scaler_->get_scale();
      scale_ = at::scalar_tensor(scale_value_, at::kFloat).to(device_);
    }
    inputs.push_back(scale_);
  }
  return inputs;
}

Capturer::Tensors Capturer::run_passes(const Parts& batch, at::TensorList inputs,
                                       ForwardPass forward, Prediction& made, bool finds_leaves) {
  const ContextScope reduced(&StepContext::is_reduced, true);
  const GradientsSetAside earlier(watch_->leaves());
  auto tensors = batch.tensors;
  const auto* next = inputs.begin();
  for (at::Tensor& tensor : tensors) {
    if (tensor.defined()) tensor = *next++;
  }
  made = forward(tensors);
  made.parts.tensors.push_back(made.count ? std::move(made.count->tensor) : at::Tensor());
  at::Tensor loss = std::move(made.loss);
  if (!loss.defined() || loss.numel() != 1 || !loss.requires_grad()) {
    GradientAccumulator(optimizer_).backward(loss);  // It throws, and says which.
  }
  Tensors outputs{loss.detach()};
  for (at::Tensor& part : made.parts.tensors) outputs.push_back(std::move(part));
  if (scaler_) loss = (loss.scalar_type() == at::kHalf ? loss.to(at::kFloat) : loss) * *next;
  if (const int64_t steps = settings_.accumulation_steps; steps > 1) {
    loss = loss * (1 / static_cast<double>(steps));
  }
  // Of the leaves that it does not know, those that outlive the pass are parameters.
  std::vector<std::pair<WeakLeaf, at::Tensor>> reached;
  for (const WeakLeaf& leaf : finds_leaves ? leaves_under(loss) : std::vector<WeakLeaf>()) {
    reached.emplace_back(leaf, std::move(at::Tensor(leaf.lock()).mutable_grad()));
  }
  const auto give_back = c10::make_scope_exit([&] {
    for (auto& [leaf, gradient] : reached) {
      if (auto alive = leaf.lock())
        at::Tensor(std::move(alive)).mutable_grad() = std::move(gradient);
    }
  });
  std::exchange(loss, {}).backward();
  for (const auto& entry : reached) watch_->adopt(entry.first);
  for (const at::Tensor& leaf : watch_->leaves()) outputs.push_back(leaf.grad());
  return outputs;
}

void Capturer::make_room() {
  ++recordings_;
  if (recordings_ > kMostRecordings && 4 * recordings_ > steps_ &&
      !std::exchange(has_warned_of_cost_, true)) {
    warn("capture: ", recordings_, " of ", steps_,
         " steps had to be recorded, which is slower than",
         " no capture; give the batches fewer shapes, and change the model's tensors in place");
  }
  if (entries_.size() < kMostRecordings) return;
  entries_.erase(std::ranges::min_element(entries_, {},
                                          [](const auto& item) { return item.second.last_use; }));
}

Capturer::Tensors Capturer::record(const Parts& batch, at::TensorList inputs, ForwardPass forward,
                                   Prediction& made) {
  make_room();
  Tensors copies;
  std::vector<int64_t> versions;
  for (const at::Tensor& input : inputs) {
    versions.push_back(copies.emplace_back(input.clone())._version());
  }
  const size_t known_leaves = watch_->leaves().size();
  const auto body = [&] { return run_passes(batch, copies, forward, made, /*finds_leaves=*/true); };
  const bool tuned = settings_.tune_cpu && !settings_.check_capture;
  Recording recording = device_.is_xla()    ? xla::record(copies, body)
                        : device_.is_cuda() ? record_on_cuda(device_, copies, body, workspace_)
                                            : record_on_cpu(copies, body, workspace_, tuned);
  if (made.parts.is_opaque) {
    recording.obstacle = "y_pred is more than tensors, numbers, strings and containers";
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (copies[i]._version() == versions[i]) continue;
    inputs[i].copy_(copies[i]);
    recording.obstacle = "it changes its batch in place";
  }
  if (watch_->leaves().size() > known_leaves) {
    entries_.clear();
    if (std::exchange(setback_, Setback::new_leaves) != Setback::none)
      stop_recording("it trains other tensors in each step");
  } else if (recording.obstacle.empty()) {
    entries_[key_] = {std::move(recording.replay), made.shell, made.count, steps_};
    setback_ = Setback::none;
  } else if (std::exchange(setback_, Setback::obstacle) != Setback::none) {
    stop_recording(recording.obstacle);  // Not at once, since a first call may just fill a cache.
  }
  return std::move(recording.outputs);
}

Capturer::Tensors Capturer::check(Replay& replay, const Parts& batch, at::TensorList inputs,
                                  ForwardPass forward) {
  const Tensors& leaves = watch_->leaves();
  Prediction made;
  const auto name_of_output = [&](size_t i) -> std::string {
    const size_t parts = made.parts.tensors.size();
    if (i <= parts) return i == 0 ? "the loss" : i == parts ? "the count" : "y_pred";
    return "the gradient of " + watch_->name_of(leaves[i - 1 - parts]);
  };
  const bool is_coarse =
      settings_.amp_mode != AmpMode::off || c10::isReducedFloatingType(leaves[0].scalar_type());
  // On the CPU both run the same kernels. Elsewhere they may round differently.
  const double tolerance = device_.is_cpu() ? 1e-6 : is_coarse ? 5e-2 : 2e-3;
  return run_checked(replay, inputs, [&] { return run_passes(batch, inputs, forward, made); },
                     {tolerance, leaves.size(), name_of_output,
                      [&](const at::Tensor& tensor) { return watch_->name_of(tensor); }});
}

Prediction Capturer::run(const Parts& batch, ForwardPass forward,
                         c10::function_ref<Count(const Prediction&)> count_of,
                         GradientAccumulator& accumulator) {
  ++steps_;
  const Tensors inputs = inputs_of(batch);
  Prediction made;
  Tensors outputs;
  const auto found = entries_.find(key_);
  if (mode_ == Mode::only_runs) {
    outputs = run_passes(batch, inputs, forward, made);
  } else if (found == entries_.end() || found->second.replay->is_stale()) {
    if (found != entries_.end()) entries_.erase(found);
    outputs = record(batch, inputs, forward, made);
  } else {
    Entry& entry = found->second;
    entry.last_use = steps_;
    outputs = settings_.check_capture ? check(*entry.replay, batch, inputs, forward)
                                      : entry.replay->run(inputs);
    made.shell = entry.shell;
    made.count = entry.count;
  }
  const Tensors& leaves = watch_->leaves();
  const auto gradients = outputs.end() - std::ssize(leaves);
  made.loss = outputs[0];
  made.parts.tensors.assign(outputs.begin() + 1, gradients - 1);
  if (made.count) made.count->tensor = gradients[-1];
  accumulator.add(leaves, {std::to_address(gradients), leaves.size()}, count_of(made));
  return made;
}

}  // namespace firesteel::detail::capture
