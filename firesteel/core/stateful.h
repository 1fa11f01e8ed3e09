#pragma once

#include <concepts>
#include <functional>
#include <memory>

#include "firesteel/core/value.h"

namespace firesteel {

/// An object that can be saved and restored. `state_dict` may return the object's live tensors, so
/// a caller that keeps the result must copy them. `load_state_dict` must copy what it keeps, and
/// may be given tensors on any device.
template <class T>
concept Stateful = requires(T& object, const Dict& state) {
  { object.state_dict() } -> std::convertible_to<Dict>;
  object.load_state_dict(state);
};

/// Any Stateful object, or a pair of functions that stand for one.
struct AnyStateful {
  std::function<Dict()> state_dict;
  std::function<void(const Dict&)> load_state_dict;
  /// Optional, for resuming on another number of ranks: returns the state that this rank loads.
  /// `shares` are the states of the saved ranks that it takes over, and `first` is rank 0's. By
  /// default it loads the first of `shares`, or `first` if it has none.
  std::function<Dict(const Dict& first, const std::vector<Dict>& shares)> merge_ranks{};

  /// Also takes the object's `merge_ranks`, if it has such a member.
  template <Stateful T>
  static AnyStateful of(const std::shared_ptr<T>& object) {
    AnyStateful any{[object] { return Dict(object->state_dict()); },
                    [object](const Dict& state) { object->load_state_dict(state); }};
    if constexpr (requires(Dict first, std::vector<Dict> shares) {
                    object->merge_ranks(first, shares);
                  }) {
      any.merge_ranks = [object](const Dict& first, const std::vector<Dict>& shares) {
        return object->merge_ranks(first, shares);
      };
    }
    return any;
  }
};

}  // namespace firesteel
