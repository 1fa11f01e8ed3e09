#include "firesteel/handlers/weight_snapshots.h"

#include <condition_variable>
#include <mutex>

#include "firesteel/checkpoint/modules/module_parts.h"
#include "firesteel/checkpoint/snapshot.h"
#include "firesteel/handlers/subjects/follow.h"

namespace firesteel {

struct WeightSnapshots::Shared {
  struct Snapshot {
    std::shared_ptr<const Dict> weights;
    int64_t number = 0;
  };

  explicit Shared(ModuleRef model) : model(std::move(model)) {}

  Snapshot get() {
    const std::lock_guard lock(mutex);
    return newest;
  }

  ModuleRef model;
  int64_t version = 0;  // Of the model, at the newest snapshot.
  std::mutex mutex;
  std::condition_variable_any published;
  Snapshot newest;
};

WeightSnapshots::WeightSnapshots(const ModuleRef& model)
    : shared_(std::make_shared<Shared>(model)) {
  publish();
}

void WeightSnapshots::attach(EngineBase& engine, const EventSet& on) const {
  static constexpr const char* kName = "WeightSnapshots";
  const auto take = [self = *this](EngineBase& running) {
    running.defer([self](EngineBase& /*engine*/) { self.publish(); }, kName);
  };
  const auto if_changed = [self = *this](EngineBase& running) {
    if (running.is_shared() || detail::version_of(self.shared_->model) != self.shared_->version)
      self.publish();
  };
  detail::follow(engine, on, detail::subject_of(shared_->model), kName, take);
  engine.on(events::started,
            [if_changed](EngineBase& running) { running.defer(if_changed, kName); },
            {.name = kName});
}

void WeightSnapshots::publish() const {
  shared_->version = detail::version_of(shared_->model);
  auto weights =
      std::make_shared<const Dict>(detail::host_snapshot(detail::tensors_by_name(shared_->model)));
  {
    const std::lock_guard lock(shared_->mutex);
    shared_->newest.weights.swap(weights);
    ++shared_->newest.number;
  }
  shared_->published.notify_all();
}

int64_t WeightSnapshots::load_into(const ModuleRef& module) const {
  const Shared::Snapshot snapshot = shared_->get();
  load_state_dict(module, *snapshot.weights);
  return snapshot.number;
}

bool WeightSnapshots::wait_for_newer(int64_t number, const std::stop_token& stop) const {
  std::unique_lock lock(shared_->mutex);
  shared_->published.wait(lock, stop, [&] { return shared_->newest.number > number; });
  return !stop.stop_requested();
}

}  // namespace firesteel
