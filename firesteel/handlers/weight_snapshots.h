#pragma once

#include <memory>
#include <stop_token>

#include "firesteel/checkpoint/modules/module_state.h"
#include "firesteel/engine/engine_base.h"

namespace firesteel {

/// Hands a model's weights from the thread that trains it to threads that use copies of it, such
/// as actors. A snapshot is a copy in host memory of all parameters and buffers as they were
/// between two steps, and never changes. Neither side waits for the other's copying. Snapshots are
/// numbered from 1. Copies of this object share them.
class FIRESTEEL_API WeightSnapshots {
 public:
  /// Takes the first snapshot.
  explicit WeightSnapshots(const ModuleRef& model);

  /// Takes one on each of these events, once the iteration is over, and one when a run starts with
  /// other weights.
  void attach(EngineBase& engine, const EventSet& on = events::optimizer_stepped) const;
  /// Takes one now. Call it on the thread that trains.
  void publish() const;

  /// Loads the newest snapshot into a module that only the calling thread uses, on any device, and
  /// returns its number.
  int64_t load_into(const ModuleRef& module) const;
  /// Blocks until there is a snapshot after `number`. Returns false once `stop` is requested.
  bool wait_for_newer(int64_t number, const std::stop_token& stop) const;

 private:
  struct Shared;
  std::shared_ptr<Shared> shared_;
};

}  // namespace firesteel
