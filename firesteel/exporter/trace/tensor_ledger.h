#pragma once

// Knows which slot of a trace each live tensor is, and guards the memory of those tensors.
//
// C++ can read and write a tensor through a pointer, which calls no operator. So memory whose
// values follow the inputs is locked between operators, and a read of it throws. Memory that holds
// only constants is compared with what the last operator left in it, and becomes a constant of the
// trace if it has changed, as it has in `torch::tensor(a_vector)`.

#include <c10/util/FunctionRef.h>

#include <unordered_map>

#include "firesteel/exporter/trace/call_trace.h"
#include "firesteel/exporter/trace/memory_lock.h"

namespace firesteel::detail::exporting {

/// What the values in a piece of memory depend on.
struct Dependence {
  bool on_inputs = false;  ///< Or on random numbers.
  bool on_parameters = false;
  bool on_buffers = false;

  void operator|=(const Dependence& other);
  bool is_constant() const { return !on_inputs && !on_parameters && !on_buffers; }
};

class TensorLedger {
 public:
  explicit TensorLedger(CallTrace& trace) : trace_(trace) {}
  ~TensorLedger() { unlock_all(); }
  TensorLedger(const TensorLedger&) = delete;
  TensorLedger& operator=(const TensorLedger&) = delete;

  /// Each of these gives `tensor` a new slot.
  void add_input(const at::Tensor& tensor);
  void add_held(const at::Tensor& tensor, std::string name, Dependence dependence);
  Slot add_result(const at::Tensor& tensor);
  /// `tensor` is a view that `argument` describes.
  void bind(const at::Tensor& tensor, TracedArgument argument);

  /// What a tensor is in the trace. It may add calls. Its memory must be unlocked.
  TracedArgument find(const at::Tensor& tensor);
  /// `argument` with no gradient.
  TracedArgument detached(const at::Tensor& tensor, TracedArgument argument);

  Dependence dependence_of(const at::Tensor& tensor) const;
  /// Notes that an operator has filled the tensor's memory from values of that dependence.
  void note_write(const at::Tensor& tensor, Dependence dependence);
  /// Whether its memory outlives the call of the model.
  bool is_held(const at::Tensor& tensor) const;

  void lock(const at::Tensor& tensor);
  void unlock(const at::Tensor& tensor);
  void unlock_all();
  const MemoryLocks& locks() const { return locks_; }

 private:
  // The weak pointers keep the addresses from being used again.
  struct Known {
    c10::weak_intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl> tensor;
    TracedArgument argument;
    std::vector<int64_t> layout;
    bool requires_grad;
  };
  struct Memory {
    c10::weak_intrusive_ptr<c10::StorageImpl> storage;
    Dependence dependence;
    std::vector<Slot> held;
    std::optional<std::string> bytes;
    std::vector<Known> known;
    std::unordered_map<const c10::TensorImpl*, size_t> positions;
  };

  Memory& memory_of(const at::Tensor& tensor);
  const Memory* find_memory(const at::Tensor& tensor) const;
  TracedArgument add_slot(const at::Tensor& tensor);
  TracedArgument add_call(const char* op, const at::Tensor& like,
                          std::vector<TracedArgument> given);
  TracedArgument add_unknown(const at::Tensor& tensor, bool is_transient);

  CallTrace& trace_;
  MemoryLocks locks_;
  std::unordered_map<const c10::StorageImpl*, Memory> memories_;
};

}  // namespace firesteel::detail::exporting
