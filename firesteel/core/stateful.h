#pragma once

#include <concepts>
#include <functional>
#include <memory>

#include "firesteel/core/value.h"

namespace firesteel {

/// The one protocol for saving and restoring. `state_dict` may share live tensors, so whoever keeps
/// the result copies them. `load_state_dict` copies what it keeps, and its tensors may be on any
/// device.
template <class T>
concept Stateful = requires(T& object, const Dict& state) {
  { object.state_dict() } -> std::convertible_to<Dict>;
  object.load_state_dict(state);
};

/// Any Stateful object, or a pair of functions that stand for one.
struct AnyStateful {
  std::function<Dict()> state_dict;
  std::function<void(const Dict&)> load_state_dict;

  template <Stateful T>
  static AnyStateful of(const std::shared_ptr<T>& object) {
    return {[object] { return Dict(object->state_dict()); },
            [object](const Dict& state) { object->load_state_dict(state); }};
  }
};

}  // namespace firesteel
