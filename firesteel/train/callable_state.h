#pragma once

// Saves the tensors that a step's model and loss change and that no tracked module owns, such as
// the running statistics of a batch norm inside a lambda. They have no names, so each is identified
// by its position among the tensors that a forward pass writes. A resumed program finds them again
// by a rehearsal: one forward pass on a batch of ones, whose effects are undone.

#include <c10/util/FunctionRef.h>

#include <functional>
#include <vector>

#include "firesteel/engine/engine_base.h"
#include "firesteel/graph/watch/tensor_watch.h"

namespace firesteel::detail {

class CallableState {
 public:
  using Tensors = std::vector<at::Tensor>;
  /// Runs a forward pass on `batch`, which has the structure, types and shapes of a real one. It
  /// may throw.
  using Rehearsal = std::function<void(const Value& batch)>;

  explicit CallableState(Rehearsal rehearse) : rehearse_(std::move(rehearse)) {}

  /// The tensors that `watch` saw written, except for those of `batch`.
  static Tensors written_in(const TensorWatch& watch, at::TensorList batch);
  /// Whether `watch` saw a norm in evaluation mode whose statistics are not among `known`. A later
  /// step may switch it to training and write them, so the caller must go on watching.
  static bool saw_frozen_norm(const TensorWatch& watch, at::TensorList known);
  /// Runs `forward`, takes back its writes and its random numbers, and returns what it wrote.
  static Tensors dry_run(c10::function_ref<void()> forward, at::TensorList batch);

  /// Keeps those of `written` that are neither among `known` nor in the engine's state.
  void learn(const EngineBase& engine, Tensors written, at::TensorList known,
             c10::function_ref<Value()> batch);
  Tensors tensors() const;

  /// Whether loaded values still wait for their tensors, since the rehearsal did not find them.
  bool is_waiting() const { return !waiting_.empty(); }
  /// Copies the waiting values into `written`, the tensors that a real batch writes. Throws if
  /// their number or shapes are not those that were saved.
  void place_waiting(Tensors written);

  Dict state_dict() const;
  void load_state_dict(const Dict& state);

 private:
  bool place(const Dict& state, Tensors written);

  Rehearsal rehearse_;
  Tensors written_;
  std::vector<size_t> own_;  // Positions in `written_`.
  StorageSet seen_;
  Value batch_;
  Dict waiting_;
};

}  // namespace firesteel::detail
