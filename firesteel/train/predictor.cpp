#include "firesteel/train/predictor.h"

#include <ATen/Parallel.h>
#include <c10/util/ScopeExit.h>

#include <atomic>
#include <bit>
#include <list>
#include <mutex>
#include <thread>

#include "firesteel/backends/cpu/kept_memory.h"
#include "firesteel/backends/cpu/tuned_scope.h"
#include "firesteel/graph/interception.h"
#include "firesteel/train/capture/forward_capturer.h"
#include "firesteel/train/forward/channels_last.h"
#include "firesteel/train/forward/mode_watch.h"
#include "firesteel/train/forward/thread_limit.h"

namespace firesteel::detail {
namespace {

constexpr std::string_view kPredictor = "Predictor";
constexpr size_t kCacheLine = 64;

/// What one call needs for itself: recordings, and the memory of their replays.
struct PredictorLane {
  PredictorLane(const std::vector<ModelView>& models, const capture::ForwardSettings& settings,
                PredictorLane* next)
      : next(next), capturer(models, settings) {}

  // All threads read these two in each call, so they lie apart from what each call writes.
  PredictorLane* const next;
  std::atomic<std::thread::id> last_user = std::this_thread::get_id();
  alignas(kCacheLine) std::atomic<bool> is_taken = true;
  uint64_t model_calls = 0;
  capture::ForwardCapturer capturer;
};

}  // namespace

class PredictionCore::Shared {
 public:
  Shared(ModelView model, PredictorOptions options)
      : models_(views_of(std::move(model), options.modules)),
        options_(std::move(options)),
        settings_{.subject = "the predictor",
                  .capture = options_.capture.given,
                  .is_fixed = dynamic_cast<const FixedModel*>(models_[0].module.get()) != nullptr,
                  .is_tuned = options_.tune_cpu,
                  .is_shared = true} {
    if (options_.threads && *options_.threads < 1)
      fail(kPredictor, "expected threads of at least 1, got ", *options_.threads);
    if (options_.tune_cpu && capture::ModelWatch(models_).device().value_or(c10::kCPU).is_cpu())
      keeper_.emplace();
    if (!options_.channels_last) return;
    for (const ModelView& one : models_) store_channels_last(one.named_parameters().values());
  }

  Prediction call(Parts& inputs, ForwardPass forward) {
    if (options_.check_mode) require_evaluation_mode();
    PredictorLane& lane = take_lane();
    const auto give_back =
        c10::make_scope_exit([&] { lane.is_taken.store(false, std::memory_order_release); });
    const at::NoGradGuard no_grad;
    const capture::ModelWatch& watch = lane.capturer.follow_models();
    const std::optional<c10::Device> of_model = watch.device();
    const c10::Device device = of_model ? *of_model : device_of_first(inputs.tensors);
    std::optional<ThreadLimit> limit;
    if (options_.threads && *options_.threads != at::get_num_threads())
      limit.emplace(*options_.threads);
    const cpu::TunedScope tuned(options_.tune_cpu && device.is_cpu());
    for (at::Tensor& input : inputs.tensors) {
      if (of_model && input.defined() && input.device() != device) input = input.to(device);
    }
    if (options_.channels_last) copy_channels_last({inputs.tensors.data(), inputs.tensors.size()});

    return lane.capturer.run(inputs, device, [&](at::TensorList tensors) {
      std::optional<Autocast> autocast;
      if (options_.amp_mode != AmpMode::off) autocast.emplace(device, options_.amp_mode);
      // A watch slows each operator, so it sees the calls that are traced, and ever fewer others.
      const bool is_due = std::has_single_bit(++lane.model_calls) || !graph::can_intercept();
      const bool may_train = is_due && (models_[0].is_callable() || watch.has_module_in_training());
      return options_.check_mode && may_train ? run_watched(lane, tensors, forward)
                                              : forward(tensors);
    });
  }

 private:
  void require_evaluation_mode() const {
    for (const ModelView& model : models_) {
      if (model.module ? !model.module->is_training()
                       : !model.script || !is_in_training(*model.script)) {
        continue;
      }
      fail(kPredictor, "expected the model in evaluation mode, but it is in training mode, which",
           " another thread may rely on; call model->eval() first, or predict with a copy that",
           " fs::WeightSnapshots fills, or if that mode is meant, set .check_mode = false");
    }
  }

  Prediction run_watched(PredictorLane& lane, at::TensorList tensors, ForwardPass forward) const {
    ModeWatch watch;
    Prediction made = forward(tensors);
    const std::string sign = watch.finish(tensors, models_.size() == 1 && models_[0].is_callable());
    if (sign.empty()) return made;
    lane.model_calls = 0;
    fail(kPredictor, "the model ", sign, ", as modules do in training mode; call eval() on each",
         " module that it uses, or if that is meant, set .check_mode = false");
  }

  // A thread takes the lane that it had last, whose memory is in its core's cache, or else any that
  // is free. So there are only as many as there have been calls at one time.
  PredictorLane& take_lane() {
    const std::thread::id self = std::this_thread::get_id();
    for (const bool takes_any : {false, true}) {
      for (PredictorLane* lane = newest_; lane != nullptr; lane = lane->next) {
        const bool is_own = lane->last_user.load(std::memory_order_relaxed) == self;
        if ((!is_own && !takes_any) || lane->is_taken.exchange(true, std::memory_order_acquire))
          continue;
        if (!is_own) lane->last_user.store(self, std::memory_order_relaxed);
        return *lane;
      }
    }
    const std::scoped_lock lock(mutex_);
    PredictorLane& lane = lanes_.emplace_back(models_, settings_, newest_);
    newest_ = &lane;
    return lane;
  }

  std::vector<ModelView> models_;  // The model, and then the named modules.
  PredictorOptions options_;
  capture::ForwardSettings settings_;
  std::optional<cpu::MemoryKeeper> keeper_;
  std::mutex mutex_;  // Of `lanes_`.
  std::list<PredictorLane> lanes_;
  std::atomic<PredictorLane*> newest_ = nullptr;
};

PredictionCore::PredictionCore(ModelView model, PredictorOptions options)
    : shared_(std::make_shared<Shared>(std::move(model), std::move(options))) {}

Prediction PredictionCore::call(Parts& inputs, ForwardPass forward) const {
  return shared_->call(inputs, forward);
}

}  // namespace firesteel::detail
