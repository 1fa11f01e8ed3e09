#pragma once

// The tensors that a step's model and loss change and that nothing else saves, such as the running
// statistics of a batch norm behind a lambda. They have no names, so each goes by its place among
// the tensors that a forward pass writes. A resumed program finds them again by a rehearsal: one
// forward pass on a made-up batch, whose effects are taken back.

#include <c10/util/FunctionRef.h>

#include <functional>
#include <vector>

#include "firesteel/engine/engine_base.h"
#include "firesteel/graph/watch/tensor_watch.h"

namespace firesteel::detail {

class CallableState {
 public:
  using Tensors = std::vector<at::Tensor>;
  /// Runs a forward pass on the batch with that outline, or throws.
  using Rehearsal = std::function<void(const Value& batch)>;

  explicit CallableState(Rehearsal rehearse) : rehearse_(std::move(rehearse)) {}

  /// What `watch` saw written, without the batch.
  static Tensors written_in(const TensorWatch& watch, at::TensorList batch);
  /// Whether `watch` saw a frozen norm whose statistics are not among `known`. It may thaw in any
  /// step.
  static bool saw_frozen_norm(const TensorWatch& watch, at::TensorList known);
  /// Runs `forward`, takes back its writes and its random numbers, and returns what it wrote.
  static Tensors dry_run(c10::function_ref<void()> forward, at::TensorList batch);

  /// Keeps those of `written` that are neither among `known` nor in the engine's state.
  void learn(const EngineBase& engine, Tensors written, at::TensorList known,
             c10::function_ref<Value()> batch);
  Tensors tensors() const;

  /// Whether loaded values still wait for their tensors, since the rehearsal did not find them.
  bool is_waiting() const { return !waiting_.empty(); }
  /// Gives them to the tensors that a real batch writes, or throws.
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
