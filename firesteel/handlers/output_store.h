#pragma once

#include <memory>

#include "firesteel/handlers/subjects/output_value.h"

namespace firesteel {

/// Keeps a copy of each output of the current or last epoch. Copies of it share their state.
class FIRESTEEL_API EpochOutputStore {
 public:
  EpochOutputStore();

  /// Keeps `transform(output)`. A struct becomes a Dict of its `loss`, `y_pred` and `y`, and a
  /// tuple a list. Tensors stay on their device, except that those of a loaded state are on the
  /// CPU.
  template <std::derived_from<EngineBase> Engine, class Transform = std::identity>
  void attach(Engine& engine, Transform transform = {}) const {
    watch(engine, detail::value_reader<Engine>(std::move(transform)));
  }

  /// One value for each iteration.
  const Value::List& data() const { return *data_; }

 private:
  void watch(EngineBase& engine, detail::ValueReader read) const;

  std::shared_ptr<Value::List> data_;
};

}  // namespace firesteel
