#include "firesteel/backends/xla/aten/fallback.h"

#include <ATen/ATen.h>
#include <torch/library.h>

#include <algorithm>

#include "firesteel/backends/xla/aten/draft.h"
#include "firesteel/backends/xla/aten/transfer.h"
#include "firesteel/backends/xla/pjrt/discovery.h"
#include "firesteel/backends/xla/runtime/counters.h"
#include "firesteel/core/step_boundary.h"
#include "firesteel/io/process/environment.h"

namespace firesteel::detail::xla {
namespace {

using at::Tensor;
using c10::IValue;

template <class Change>
IValue map_tensors(const IValue& value, const Change& change) {
  if (value.isTensor())
    return value.toTensor().defined() ? IValue(change(value.toTensor())) : value;
  if (!value.isList()) return value;
  c10::impl::GenericList list(value.toList().elementType());
  for (const IValue& item : value.toListRef()) list.push_back(map_tensors(item, change));
  return list;
}

// The call's XLA tensors on the CPU, sharing storages as the originals do.
class Mirror {
 public:
  DeviceIndex device = current_device();

  Tensor on_host(const Tensor& tensor) {
    if (!tensor.is_xla()) return tensor;
    device = tensor.device().index();
    if (const MirroredTensor* same =
            find([&](const MirroredTensor& p) { return p.original.is_same(tensor); })) {
      return same->host;
    }
    const MirroredTensor* alias =
        find([&](const MirroredTensor& p) { return p.original.is_alias_of(tensor); });
    Tensor host = view_like(tensor, alias ? alias->host.storage() : storage_to_host(tensor));
    pairs_.push_back({tensor, host});
    return host;
  }

  void write_back(const Tensor& original) {
    if (!original.is_xla()) return;
    const Tensor host = on_host(original);
    if (host.sizes() != original.sizes() || host.strides() != original.strides()) {
      set_geometry(original, host.sizes(), host.strides(), host.storage_offset());
    }
    original._set_conj(host.is_conj());
    const Lazy value = upload(host, device);
    const GraphLock lock(graph_mutex());
    write(original, value);
  }

  Tensor on_device(const Tensor& host, const c10::Argument& declared) const {
    TORCH_CHECK_NOT_IMPLEMENTED(host.layout() == c10::kStrided && !host.is_quantized(),
                                "XLA tensors are dense and strided, and this result is ",
                                host.toString(), "; call the operator on the CPU");
    if (declared.alias_info() != nullptr) {
      if (const MirroredTensor* same =
              find([&](const MirroredTensor& p) { return p.host.is_same(host); })) {
        return same->original;
      }
      const MirroredTensor* base =
          find([&](const MirroredTensor& p) { return p.host.is_alias_of(host); });
      return base ? view_like(host, base->original.storage()) : host;
    }
    Tensor result = new_tensor(device, host.scalar_type(), host.sizes(),
                               at::infer_dense_strides(host.sizes(), host.strides()));
    xla::transfer(host, result);
    return result;
  }

 private:
  struct MirroredTensor {
    Tensor original;
    Tensor host;
  };

  template <class Predicate>
  const MirroredTensor* find(const Predicate& matches) const {
    const auto found = std::ranges::find_if(pairs_, matches);
    return found == pairs_.end() ? nullptr : &*found;
  }

  std::vector<MirroredTensor> pairs_;
};

// The batch norms update their running statistics, and their schemas do not say so.
bool mutates(const c10::Argument& argument) {
  return is_written(argument) || argument.name().starts_with("running_");
}

void account_for(const c10::OperatorHandle& op, std::string_view reason) {
  const std::string name = c10::toString(op.operator_name());
  const std::string policy = optional_variable("FIRESTEEL_XLA_FALLBACK").value_or("warn");
  if (policy == "error") {
    fail(name, "it would run on the CPU, because ", reason,
         ", and FIRESTEEL_XLA_FALLBACK is error");
  }
  if (policy != "warn" && policy != "allow") {
    fail("xla", "expected FIRESTEEL_XLA_FALLBACK to be warn, error or allow, but got '", policy,
         "'");
  }
  const std::scoped_lock lock(counters().fallbacks_mutex);
  if (++counters().fallbacks[name] == 1 && policy == "warn") {
    warn("xla: ", name, " runs on the CPU, because ", reason,
         ". Each call ends the graph and waits for the device");
  }
}

void run_unregistered(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  // The dispatcher keeps these kernels from XLA, expecting a back end with no views or writes.
  if (is_composite(op)) {
    op.callBoxedForDispatchKey(c10::DispatchKey::CompositeExplicitAutogradNonFunctional, *stack);
  } else {
    fall_back(op, *stack, "it has no lowering");
  }
}

TORCH_LIBRARY_IMPL(_, XLA, library) {
  library.fallback(torch::CppFunction::makeFromBoxedFunction<run_unregistered>());
}

}  // namespace

bool is_composite(const c10::OperatorHandle& op) {
  using Key = c10::DispatchKey;
  return op.hasKernelForDispatchKey(Key::CompositeImplicitAutograd) ||
         op.hasKernelForDispatchKey(Key::CompositeExplicitAutograd) ||
         (op.hasKernelForDispatchKey(Key::CompositeExplicitAutogradNonFunctional) &&
          (!op.hasKernelForDispatchKey(Key::CPU) || !op.hasKernelForDispatchKey(Key::Meta)));
}

void fall_back(const c10::OperatorHandle& op, torch::jit::Stack& stack, std::string_view reason) {
  refuse_in_draft(op.operator_name(), " runs on the CPU");
  const ActivityScope warned_of_below(ActivityScope::other);
  const c10::FunctionSchema& schema = op.schema();
  const size_t count = schema.arguments().size();
  const auto arguments = torch::jit::last(stack, count);

  Mirror mirror;
  torch::jit::Stack host;
  for (const IValue& argument : arguments) {
    if (argument.isDevice() && argument.toDevice().is_xla()) {
      mirror.device = checked_index(argument.toDevice());
      host.emplace_back(c10::Device(c10::kCPU));
    } else {
      host.push_back(map_tensors(argument, [&](const Tensor& t) { return mirror.on_host(t); }));
    }
  }
  {
    // Autograd and autocast have seen the call already. A wrong call gets PyTorch's error here.
    const at::AutoDispatchBelowADInplaceOrView below_autograd;
    const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
    // The one operator that only other back ends have. `convolution` takes the same arguments.
    const bool is_convolution = op.operator_name().name == "aten::convolution_overrideable";
    (is_convolution ? c10::Dispatcher::singleton().findSchemaOrThrow("aten::convolution", "") : op)
        .callBoxed(host);
  }
  account_for(op, reason);

  for (size_t i = 0; i < count; ++i) {
    if (!mutates(schema.arguments()[i])) continue;
    for_each_tensor(arguments[i], [&](const Tensor& tensor) { mirror.write_back(tensor); });
  }
  torch::jit::drop(stack, count);
  for (size_t i = 0; i < host.size(); ++i) {
    stack.push_back(map_tensors(host[i], [&](const Tensor& result) {
      return mirror.on_device(result, schema.returns()[i]);
    }));
  }
}

}  // namespace firesteel::detail::xla
