#pragma once

// What the library's own steps and handlers may ask of an engine, beyond its public functions.

#include "firesteel/engine/loop.h"

namespace firesteel::detail {

struct EngineAccess {
  static Loop& loop(const EngineBase& engine) { return engine.loop(); }
};

/// Returns the engine's single instance of `T`, which is made at first use and lives as long as the
/// engine. Use it for state that several handlers of one engine must share.
template <class T>
std::shared_ptr<T> part_of(const EngineBase& engine) {
  std::shared_ptr<void>& part = EngineAccess::loop(engine).parts[typeid(T)];
  if (!part) part = std::make_shared<T>();
  return std::static_pointer_cast<T>(part);
}

inline const RunHistory& history_of(const EngineBase& engine) {
  return EngineAccess::loop(engine).history();
}

inline void track_state(EngineBase& engine, std::string name, AnyStateful object,
                        Tracking tracking = {}) {
  EngineAccess::loop(engine).track(std::move(name), std::move(object), std::move(tracking));
}

template <Stateful T>
void track_state(EngineBase& engine, std::string name, const std::shared_ptr<T>& object,
                 Tracking tracking = {}) {
  tracking.identity = object.get();
  track_state(engine, std::move(name), AnyStateful::of(object), std::move(tracking));
}

}  // namespace firesteel::detail
