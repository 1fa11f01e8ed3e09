#pragma once

#include <concepts>
#include <functional>
#include <vector>

#include "firesteel/engine/engine_base.h"

namespace firesteel {

/// Gives a loader a batch size for each epoch, and makes the epoch one pass of it. On XLA each new
/// size compiles once, as any new shape does.
class FIRESTEEL_API BatchSizeScheduler {
 public:
  /// `batch_size` takes the epoch's index, from 0.
  explicit BatchSizeScheduler(std::function<int64_t(int64_t index)> batch_size);

  /// `loader` is what the engine runs on: one of Firesteel's, or anything with `set_batch_size` and
  /// `size`. It is borrowed for as long as the engine runs.
  template <std::derived_from<EngineBase> Engine, class Loader>
  void attach(Engine& engine, Loader& loader) const {
    const auto resize = [scheduler = *this, &loader](Engine& self) {
      loader.set_batch_size(scheduler.value(self.state().epoch - 1));
      self.set_data(loader);
      self.state().epoch_length = static_cast<int64_t>(loader.size());
    };
    engine.on(events::epoch_started, resize, {"BatchSizeScheduler", Order::first});
    const auto restore = [&loader](const Dict& state) {
      loader.set_batch_size(state.get<int64_t>("batch_size"));
    };
    const auto save = [scheduler = *this, source = EngineRef(engine)] {
      return Dict{
          {"batch_size", scheduler.value(std::max<int64_t>(source.get().state().epoch - 1, 0))}};
    };
    engine.track("BatchSizeScheduler", {save, restore});
  }

  int64_t value(int64_t index) const;
  std::vector<int64_t> simulate_values(int64_t epochs) const;

 private:
  std::function<int64_t(int64_t)> batch_size_;
};

}  // namespace firesteel
