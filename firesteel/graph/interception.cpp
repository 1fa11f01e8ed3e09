#include "firesteel/graph/interception.h"

#include <ATen/record_function.h>
#include <c10/core/impl/TorchDispatchModeTLS.h>
#include <c10/util/ScopeExit.h>

#include <atomic>
#include <mutex>

namespace firesteel::detail::graph {
namespace {

constexpr c10::DispatchKey kModelKey = c10::DispatchKey::PreDispatch;

// The dispatcher gives a kernel nothing but its arguments.
thread_local const Interceptor* current_interceptor = nullptr;

bool has_python_mode() { return c10::impl::TorchDispatchModeTLS::stack_len() > 0; }

// Autograd takes a composite apart, so one gets here whole only where autograd is off, as in
// inference mode. Its parts are intercepted in its place, since one of them may read a value.
bool falls_apart(const c10::OperatorHandle& op, c10::DispatchKeySet keys) {
  return is_composite(op) && !op.hasKernelForDispatchKey(c10::highestPriorityBackendTypeId(keys));
}

void intercepting_kernel(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                         torch::jit::Stack* stack);

void model_kernel(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                  torch::jit::Stack* stack) {
  const auto run_kernel = [&] {
    op.redispatchBoxed(keys & c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER, kModelKey),
                       stack);
  };
  if (current_interceptor == nullptr) return run_kernel();
  const c10::impl::ExcludeDispatchKeyGuard only_outermost(kModelKey);
  (*current_interceptor)(op, *stack, run_kernel);
}

class TraceKernels {
 public:
  // Never destroyed, since other threads may call operators until the process ends.
  static TraceKernels& below_autograd() {
    static auto* const instance = new TraceKernels(
        kTraceKey, c10::KernelFunction::makeFromBoxedFunction<intercepting_kernel>());
    return *instance;
  }
  static TraceKernels& above_autograd() {
    static auto* const instance =
        new TraceKernels(kModelKey, c10::KernelFunction::makeFromBoxedFunction<model_kernel>());
    return *instance;
  }

  void run(Interceptor interceptor, c10::function_ref<void()> body) {
    register_missing();
    current_interceptor = &interceptor;
    const auto stop = c10::make_scope_exit([] { current_interceptor = nullptr; });
    const BackwardOnThisThread here;
    const c10::impl::IncludeDispatchKeyGuard intercepting(key_);
    body();
  }

  std::atomic<bool> has_new = true;
  /// LibTorch's own, which serves Python's tensor subclasses and modes.
  const c10::SafeKernelFunction fallback = c10::Dispatcher::singleton()
                                               .findSchemaOrThrow("aten::neg", "")
                                               .getComputedKernelForDispatchKey(kTraceKey);

 private:
  // The dispatcher holds its lock while it calls this, so the kernel cannot be registered here.
  struct DefinitionListener final : c10::OpRegistrationListener {
    explicit DefinitionListener(std::atomic<bool>& flag) : flag(flag) {}
    void onOperatorRegistered(const c10::OperatorHandle& /*op*/) override { flag = true; }
    void onOperatorDeregistered(const c10::OperatorHandle& /*op*/) override {}

    std::atomic<bool>& flag;
  };

  TraceKernels(c10::DispatchKey key, c10::KernelFunction kernel)
      : key_(key), kernel_(std::move(kernel)) {
    handles_.push_back(
        dispatcher_.addRegistrationListener(std::make_unique<DefinitionListener>(has_new)));
  }

  void register_missing() {
    const std::scoped_lock lock(mutex_);
    if (!has_new.exchange(false)) return;
    for (const c10::OperatorName& name : dispatcher_.getAllOpNames()) {
      const auto op = dispatcher_.findSchema(name);
      if (!op || op->hasKernelForDispatchKey(key_)) continue;
      handles_.push_back(dispatcher_.registerImpl(name, key_, kernel_, std::nullopt, nullptr,
                                                  "Firesteel's tracer"));
    }
  }

  c10::DispatchKey key_;
  c10::KernelFunction kernel_;
  c10::Dispatcher& dispatcher_ = c10::Dispatcher::singleton();
  std::mutex mutex_;
  std::vector<c10::RegistrationHandleRAII> handles_;
};

void intercepting_kernel(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                         torch::jit::Stack* stack) {
  // A thread that a traced function starts inherits the key, and has no interceptor.
  if (!c10::impl::tls_is_dispatch_key_included(kTraceKey) || has_python_mode()) {
    return TraceKernels::below_autograd().fallback.callBoxed(op, keys, stack);
  }
  const auto run_kernel = [&] {
    op.redispatchBoxed(keys & c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER, kTraceKey),
                       stack);
  };
  if (current_interceptor == nullptr || falls_apart(op, keys)) return run_kernel();
  const Untraced only_outermost;
  // Watching the inner calls would double the cost.
  const at::DisableRecordFunctionGuard unwatched;
  (*current_interceptor)(op, *stack, run_kernel);
}

}  // namespace

bool can_intercept() {
  return current_interceptor == nullptr && !has_python_mode() &&
         !c10::impl::tls_is_dispatch_key_excluded(kTraceKey);
}

void intercept(Interceptor interceptor, c10::function_ref<void()> body) {
  TraceKernels::below_autograd().run(interceptor, body);
}

void intercept_above_autograd(Interceptor interceptor, c10::function_ref<void()> body) {
  TraceKernels::above_autograd().run(interceptor, body);
}

bool is_composite(const c10::OperatorHandle& op) {
  return op.hasKernelForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd);
}

void run_parts(const c10::OperatorHandle& op, torch::jit::Stack& stack) {
  const c10::impl::LocalDispatchKeySet keys = c10::impl::tls_local_dispatch_key_set();
  const c10::impl::ForceDispatchKeyGuard intercepting(keys.included_,
                                                      keys.excluded_.remove(kModelKey));
  op.callBoxedForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd, stack);
}

bool has_new_operators() { return TraceKernels::below_autograd().has_new; }

}  // namespace firesteel::detail::graph
