#include "firesteel/train/capture/forward_capturer.h"

#include <c10/core/InferenceMode.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <c10/util/ScopeExit.h>

#include <algorithm>

#include "firesteel/graph/interception.h"
#include "firesteel/graph/watch/operator_watch.h"
#include "firesteel/train/capture/step_inputs.h"

namespace firesteel::detail::capture {

ForwardCapturer::ForwardCapturer(std::vector<ModelView> models, ForwardSettings settings)
    : models_(std::move(models)),
      settings_(std::move(settings)),
      fixed_(dynamic_cast<const FixedModel*>(models_[0].module.get())),
      is_on_(settings_.captures()) {}

void ForwardCapturer::begin_run() {
  shapes_ = {};
  rechecks_.begin_epoch(0);
}

void ForwardCapturer::lend_memory() {
  if (replayer_) replayer_->lend_memory();
}

const ModelWatch& ForwardCapturer::follow_models() {
  const int64_t revision = fixed_ != nullptr ? fixed_->revision() : 0;
  if (std::exchange(revision_, revision) != revision || !watch_ || watch_->has_changed()) {
    recordings_.clear();
    watch_.emplace(models_);
  }
  return *watch_;
}

void ForwardCapturer::give_up(const std::string& reason) {
  warn_once(settings_.subject, " runs uncaptured, because ", reason);
  recordings_.clear();
  is_on_ = false;
}

bool ForwardCapturer::accepts(const Parts& batch, c10::Device device) {
  if (!is_on_) replayer_.reset();
  // What traces the caller, as a captured trainer or an export does, could not see into a replay.
  if (!is_on_ || !graph::can_intercept()) return false;
  if (std::exchange(device_, device) != device || !replayer_) {
    recordings_.clear();
    backend_ = &backend_of(device);
    replayer_ = backend_->make_replayer(device.index(), settings_.is_tuned);
    if (!replayer_) give_up("its device is not the CPU, CUDA or XLA");
  }
  if (const char* const obstacle = obstacle_in(batch, device)) give_up(obstacle);
  if (is_on_ && backend_->has_streams()) {
    // A replay on another stream may still be using the memory that they all share.
    const c10::Stream now = c10::impl::VirtualGuardImpl(device.type()).getStream(device);
    if (const auto last = std::exchange(stream_, now); last && *last != now) last->synchronize();
  }
  return is_on_;
}

Prediction ForwardCapturer::run(const Parts& batch, c10::Device device, ForwardPass forward) {
  if (!accepts(batch, device)) return forward(batch.tensors);
  const OperatorWatch::Pause unseen;  // A watch must not keep a tensor of a replay.
  const auto let_go = c10::make_scope_exit([this] { inputs_.clear(); });
  rechecks_.count_step();
  take_inputs(batch);
  const auto found = recordings_.find(key_);
  if (!admits(found != recordings_.end() ? found->second.shape : ShapeBudget::shape_of(key_))) {
    if (!settings_.capture) lend_memory();
    replayer_->make_room();
    return forward(batch.tensors);
  }
  if (found == recordings_.end() || found->second.is_stale()) {
    recordings_.erase(key_);
    count_miss();
    return record(batch, forward, nullptr, Recheck::none);
  }
  RecordedStep& recorded = found->second;
  const Recheck check = check_for(recorded);
  return check == Recheck::none ? replay(recorded) : record(batch, forward, &recorded, check);
}

// A tensor that is there twice stays one tensor, since a model may ask whether it is.
void ForwardCapturer::take_inputs(const Parts& batch) {
  key_.assign(batch.structure.begin(), batch.structure.end());
  key_.push_back(c10::InferenceMode::is_enabled());
  describe_surroundings(device_, key_);
  watch_->describe_modes(key_);
  places_.clear();
  for (const at::Tensor& tensor : batch.tensors) {
    const auto* const first = std::ranges::find_if(
        batch.tensors, [&](const at::Tensor& other) { return other.is_same(tensor); });
    const size_t index = first - batch.tensors.begin();
    key_.insert(key_.end(),
                {static_cast<int64_t>(index), tensor.defined() && tensor.requires_grad()});
    places_.push_back(first == &tensor ? inputs_.size() : places_[index]);
    if (first == &tensor) add_input(tensor, inputs_, key_);
  }
}

size_t ForwardCapturer::most_shapes() const {
  return settings_.capture || backend_->is_lazy() ? ShapeBudget::kMostShapes
                                                  : ShapeBudget::kMostByDefault;
}

// Which calls of a shared function come here depends on the threads' timing. So its first shapes
// are recorded at once, and then their results do not.
bool ForwardCapturer::admits(int64_t shape) {
  const bool is_free = backend_->is_lazy() || (settings_.is_shared && shapes_.has_few());
  if (shapes_.admits(shape, is_free, most_shapes())) return true;
  count_miss();
  return false;
}

Recheck ForwardCapturer::check_for(const RecordedStep& recorded) {
  if (settings_.is_fixed) return Recheck::none;
  return recorded.epoch < rechecks_.epoch() ? Recheck::epoch_start
                                            : rechecks_.check_for(recorded.epoch);
}

Prediction ForwardCapturer::replay(const RecordedStep& recorded) {
  Prediction made{.shell = recorded.shell};
  for (at::Tensor& output : recorded.replay(Ending::gradients).run(inputs_, {}))
    made.parts.tensors.push_back(std::move(output));
  return made;
}

void ForwardCapturer::count_miss() {
  constexpr uint64_t kWhileSettling = 2048;  // 64 shapes miss about half as often at first.
  ++misses_;
  if (misses_ <= kWhileSettling || 4 * misses_ <= rechecks_.steps()) return;
  warn_once(misses_, " of ", rechecks_.steps(), " calls of ", settings_.subject,
            " found no recording, so capture gains little; give the batches fewer shapes, and",
            " change the model's tensors in place");
}

}  // namespace firesteel::detail::capture
