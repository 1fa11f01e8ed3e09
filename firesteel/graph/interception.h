#pragma once

// How a step's tracer gets between autograd and the kernels, and a model's tracer above autograd.
//
// LibTorch's dispatcher has a key for this purpose, `Python`, but its fallback calls an interpreter
// and cannot be replaced. So Firesteel registers a kernel there for each operator, when a program
// first traces. On a thread that is not tracing, that kernel calls the fallback. No key is taken
// from LibTorch or from another library. Above autograd, the key `PreDispatch` serves in that way.

#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/core/AutogradState.h>
#include <c10/util/FunctionRef.h>

namespace firesteel::detail::graph {

inline constexpr c10::DispatchKey kTraceKey = c10::DispatchKey::Python;

/// For as long as it lives, this thread's operators are not traced.
struct Untraced : c10::impl::ExcludeDispatchKeyGuard {
  Untraced() : ExcludeDispatchKeyGuard(kTraceKey) {}
};

/// For as long as it lives, a backward pass runs on the thread that asks for it, on any device.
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

/// Gets a call in the place of its kernel, with the arguments on top of `stack`. `run_kernel`
/// replaces them with the results. The calls that a kernel makes itself are not intercepted.
using Interceptor = c10::function_ref<void(const c10::OperatorHandle& op, torch::jit::Stack& stack,
                                           c10::function_ref<void()> run_kernel)>;

/// False while something else intercepts this thread's operators.
bool can_intercept();

/// Runs `body`, and gives `interceptor` each call that it makes on this thread.
void intercept(Interceptor interceptor, c10::function_ref<void()> body);

/// As `intercept`, but before autocast and autograd, where composites such as `layer_norm` are
/// whole.
void intercept_above_autograd(Interceptor interceptor, c10::function_ref<void()> body);

/// Whether LibTorch defines the operator by others, whose derivatives give its own.
bool is_composite(const c10::OperatorHandle& op);

/// An interceptor above autograd may call this for a composite, in the place of `run_kernel`. It
/// then gets the composite's parts.
void run_parts(const c10::OperatorHandle& op, torch::jit::Stack& stack);

/// Whether an operator was defined since `intercept` last began. A call of it in that body throws,
/// and the next `intercept` serves it.
bool has_new_operators();

}  // namespace firesteel::detail::graph
