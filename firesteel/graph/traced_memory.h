#pragma once

#include <unordered_map>
#include <unordered_set>

#include "firesteel/graph/tracer.h"

namespace firesteel::detail::graph {

/// Turns the storages that a traced function touches into blocks, and their contents into values.
///
/// It also notices when the host takes a pointer into a user's input or a result. Between calls
/// those are marked copy-on-write, and `data_ptr` and `accessor` clear that mark.
class TracedMemory {
 public:
  explicit TracedMemory(Trace& trace) : trace_(trace) {}
  ~TracedMemory();
  TracedMemory(const TracedMemory&) = delete;
  TracedMemory& operator=(const TracedMemory&) = delete;

  bool knows(const at::Tensor& tensor) const { return known_.contains(id_of(tensor)); }
  /// Whether a known tensor's memory was there before the function ran.
  bool is_input(const at::Tensor& tensor) const { return at(tensor).input.has_value(); }
  /// The value that a known tensor shows now.
  Operand operand(const at::Tensor& tensor) const;

  void add_user_input(const at::Tensor& tensor);
  /// A storage that is not known by now becomes an input.
  void before_call(const at::Tensor& argument, Stage stage);
  /// Saves what `Trace::undo` needs to take a write to `tensor` back.
  void before_write(const at::Tensor& tensor);
  void add_result(const at::Tensor& tensor, bool has_values);
  InPlaceWrite add_write(const at::Tensor& tensor);
  void after_call(const at::Tensor& tensor);

  /// Lets go of the results that the function no longer holds, if enough has happened since the
  /// last time for that to be worth its cost.
  void sweep_if_due();
  /// Completes the graph and its bindings. Every result that still lives must be among `outputs`.
  void finish(at::TensorList outputs, const TraceOptions& options);

  /// Sets the trace's obstacle, unless it has one.
  void give_up(std::string reason);

 private:
  using StorageKey = const c10::StorageImpl*;

  struct KnownStorage {
    c10::Storage real;
    ValueId value;
    std::optional<size_t> input;
    bool is_watched = true;  // Whether it is marked between calls.
    bool is_marked = false;
    bool has_values = true;
    bool is_changed = false;
    size_t undo_views = 0;  // How many references to `real` the Undo holds.
    TensorType last_saved;
  };

  static StorageKey id_of(const at::Tensor& tensor) {
    return tensor.storage().unsafeGetStorageImpl();
  }
  const KnownStorage& at(const at::Tensor& tensor) const { return known_.at(id_of(tensor)); }
  KnownStorage& at(const at::Tensor& tensor) { return known_.at(id_of(tensor)); }
  KnownStorage& add(const at::Tensor& tensor);
  KnownStorage& add_input(const at::Tensor& tensor, InputRole role);
  void unmark(KnownStorage& known);
  void sweep();
  void bind(KnownStorage& known, const TraceOptions& options);

  Trace& trace_;
  std::unordered_map<StorageKey, KnownStorage> known_;
  std::vector<KnownStorage*> results_;
  std::unordered_set<const c10::TensorImpl*> witnessed_;
  size_t sweep_credit_ = 0;
};

}  // namespace firesteel::detail::graph
