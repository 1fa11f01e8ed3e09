#pragma once

// The operators that a function ran, below autograd. Each tensor on the tape is a stand-in: it has
// the real one's shape, strides and offset, over a storage that has no memory until a replay points
// it at some. So a view needs no operator, and aliasing is as it was.

#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/core/AutogradState.h>

#include <unordered_map>

#include "firesteel/train/capture/undo.h"

namespace firesteel::detail::capture {

/// Names a storage.
using BufferId = const c10::StorageImpl*;

inline BufferId buffer_of(const at::Tensor& tensor) {
  return tensor.storage().unsafeGetStorageImpl();
}

/// A storage with no memory.
c10::Storage new_stand_in(size_t bytes, c10::Device device);

/// A tensor with the type, shape, strides and offset of `model`, over `storage`.
at::Tensor view_over(c10::Storage storage, const at::Tensor& model);

bool is_same_view(const at::Tensor& a, const at::Tensor& b);

/// The tensors in these values and their lists, undefined ones included.
std::vector<at::Tensor> tensors_in(c10::ArrayRef<c10::IValue> values);

struct Call {
  c10::OperatorHandle op;
  std::vector<c10::IValue> arguments;
  std::vector<at::Tensor> results;
  /// The arguments that it changes.
  std::vector<at::Tensor> changed;
  /// The results that are the first in their storage.
  std::vector<size_t> fresh;
  // Some kernels look at these.
  c10::impl::LocalDispatchKeySet keys;
  bool grad_mode;
  at::ScalarType autocast_type;

  /// As "add.Tensor", for an operator of ATen.
  std::string name() const;
  /// None, if the operator has no such argument.
  const c10::IValue& operator[](std::string_view argument) const;
  /// Undefined for None.
  at::Tensor tensor(std::string_view argument) const;
  /// Whether it only allocates.
  bool is_empty_factory() const;
};

/// A storage that was there before the function ran, as a parameter's is.
struct Outer {
  c10::Storage real;
  c10::Storage stand_in;
  bool is_changed = false;
};

/// A tensor through which the function reached an outer storage, and how it was then.
struct Witness {
  c10::weak_intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl> tensor;
  BufferId storage;
  at::Tensor stand_in;

  bool still_holds() const;
};

struct Tape {
  std::vector<Call> calls;
  std::vector<at::Tensor> inputs;
  std::vector<at::Tensor> outputs;
  std::vector<Outer> outers;
  std::vector<Witness> witnesses;
};

/// While it lives, a backward pass on CUDA runs on the thread that asks for it, as on the CPU.
class BackwardOnThisThread {
 public:
  BackwardOnThisThread() { state_.set_multithreading_enabled(false); }
  ~BackwardOnThisThread() { state_.set_multithreading_enabled(was_enabled_); }
  BackwardOnThisThread(const BackwardOnThisThread&) = delete;
  BackwardOnThisThread& operator=(const BackwardOnThisThread&) = delete;

 private:
  c10::AutogradState& state_ = c10::AutogradState::get_tls_state();
  bool was_enabled_ = state_.get_multithreading_enabled();
};

struct Trace {
  Tape tape;
  Undo undo;
  /// The real outputs, and the obstacle if there is one.
  Recording recording;
};

/// Runs `body` once, on `device`. Each of `inputs` fills a storage of its own.
Trace trace(c10::Device device, at::TensorList inputs, RecordedBody body);

}  // namespace firesteel::detail::capture
