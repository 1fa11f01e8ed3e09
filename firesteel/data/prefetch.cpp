#include "firesteel/data/prefetch.h"

#include <ATen/ATen.h>

#include <condition_variable>
#include <future>
#include <map>
#include <mutex>
#include <thread>

#include "firesteel/core/error.h"
#include "firesteel/devices/backend.h"
#include "firesteel/devices/device.h"
#include "firesteel/graph/watch/operator_watch.h"
#include "firesteel/io/process/forks.h"

namespace firesteel::detail {
namespace {

constexpr int64_t kMaxWorkers = 1024;

void hand_over(const LoadedBatch& loaded, c10::Device device) {
  if (loaded.tensors.empty() && !device.is_cpu()) {
    fail("DataLoader", "found no tensor in the batch to move to ", device,
         "; it looks into Examples,",
         " pairs, tuples, Dicts and containers, so move those of a struct yourself");
  }
  for (at::Tensor* tensor : loaded.tensors) {
    if (tensor->device() != device) {
      *tensor = tensor->to(tensor->options().device(device));
    } else {
      backend_of(device).receive(*tensor);
    }
  }
}

// The numbers that a worker gets from the default generator depend on what other threads drew
// before.
class SharedDrawWatch final : public OperatorWatch {
 public:
  void require_none() const {
    if (drawn_by_.empty()) return;
    fail("DataLoader", "a worker drew from LibTorch's default generator (in ", drawn_by_,
         "), so the samples would depend",
         " on timing; take an fs::Random& and pass random.generator(), or set .workers = 0");
  }

 private:
  void before(const OperatorCall& call) override {
    if (call.is_outermost) outermost_ = call.signature.name;
    const bool draws =
        call.has("generator") && call["generator"].isNone() && !call["training"].isBool();
    if (draws && drawn_by_.empty()) drawn_by_ = outermost_;
  }

  std::string_view outermost_;
  std::string drawn_by_;
};

class Prefetcher {
 public:
  Prefetcher(BatchLoad load, int64_t first, int64_t end, const PrefetchSettings& settings)
      : load_(std::move(load)),
        device_(settings.device),
        depth_(settings.workers * settings.batches_per_worker),
        end_(end),
        wanted_(first),
        next_(first) {
    for (int64_t i = 0; i < std::min(settings.workers, end - first); ++i) {
      workers_.emplace_back([this](const std::stop_token& stop) { work(stop); });
    }
  }

  ~Prefetcher() {
    for (std::jthread& worker : workers_) worker.request_stop();
  }

  HomeProcess home() const { return home_; }

  LoadedBatch take(int64_t batch) {
    std::future<LoadedBatch> ahead = claim(batch);
    LoadedBatch loaded = ahead.valid() ? ahead.get() : produce(batch);
    if (device_) hand_over(loaded, *device_);
    return loaded;
  }

 private:
  LoadedBatch produce(int64_t batch) const {
    const at::NoGradGuard no_grad;
    LoadedBatch loaded = load_(batch);
    if (device_) backend_of(*device_).send_ahead(loaded.tensors, device_->index());
    return loaded;
  }

  // Empty if no worker will load the batch: there are none, as in a forked child, or it is asked
  // for a second time.
  std::future<LoadedBatch> claim(int64_t batch) {
    if (!home_.is_here()) return {};
    std::unique_lock lock(mutex_);
    if (workers_.empty() || batch < wanted_ || batch >= end_) return {};
    begun_.erase(begun_.begin(), begun_.lower_bound(batch));
    wanted_ = batch;
    next_ = std::max(next_, batch);
    changed_.notify_all();
    changed_.wait(lock, [&] { return begun_.contains(batch); });
    ++wanted_;
    changed_.notify_all();
    return std::move(begun_.extract(batch).mapped());
  }

  void work(const std::stop_token& stop) {
    const auto has_room = [this] { return next_ < end_ && next_ - wanted_ < depth_; };
    std::unique_lock lock(mutex_);
    while (changed_.wait(lock, stop, has_room) && !stop.stop_requested()) {
      const int64_t batch = next_++;
      std::packaged_task<LoadedBatch()> task([this, batch] {
        SharedDrawWatch watch;
        LoadedBatch loaded = produce(batch);
        watch.require_none();
        return loaded;
      });
      begun_.emplace(batch, task.get_future());
      changed_.notify_all();
      lock.unlock();
      task();
      lock.lock();
    }
  }

  HomeProcess home_;
  BatchLoad load_;
  std::optional<c10::Device> device_;
  int64_t depth_;
  int64_t end_;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  int64_t wanted_;  // The batch that the consumer takes next.
  int64_t next_;    // The batch that a worker begins next.
  std::map<int64_t, std::future<LoadedBatch>> begun_;
  std::vector<std::jthread> workers_;  // Last, so that they are joined first.
};

}  // namespace

PrefetchSettings checked(PrefetchSettings settings) {
  if (settings.workers < 0 || settings.workers > kMaxWorkers) {
    fail("DataLoader", "expected 0 to ", kMaxWorkers, " workers, got ", settings.workers);
  }
  if (settings.batches_per_worker < 1 || settings.batches_per_worker > kMaxWorkers) {
    fail("DataLoader", "expected a prefetch of 1 to ", kMaxWorkers, ", got ",
         settings.batches_per_worker);
  }
  // With its index, since a worker has a current device of its own.
  if (settings.device && !settings.device->is_cpu())
    settings.device = device(settings.device->str());
  return settings;
}

BatchLoad prefetch(BatchLoad load, int64_t first, int64_t end, const PrefetchSettings& settings) {
  return [prefetcher = make_for_this_process<Prefetcher>(std::move(load), first, end, settings)](
             int64_t batch) { return prefetcher->take(batch); };
}

}  // namespace firesteel::detail
