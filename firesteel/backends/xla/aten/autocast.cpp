// Autocast on XLA, with the lists of operators that LibTorch keeps for CUDA.

#include <ATen/autocast_mode.h>
#include <torch/library.h>

#include "firesteel/backends/xla/aten/fallback.h"

namespace firesteel::detail::xla {
namespace {

enum class Policy : uint8_t { narrow, wide, promote };

template <Policy policy>
void cast_and_call(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::DispatchKey::AutocastXLA);
  const auto arguments = std::span(*stack).last(op.schema().arguments().size());
  c10::ScalarType dtype =
      policy == Policy::wide ? c10::kFloat : at::autocast::get_autocast_dtype(c10::kXLA);
  if (policy == Policy::promote) {
    for (const c10::IValue& argument : arguments) {
      for_each_tensor(argument, [&](const at::Tensor& tensor) {
        const bool is_other =
            at::autocast::is_eligible(tensor, c10::kXLA) && tensor.dtype() != dtype;
        if (is_other) dtype = c10::kFloat;
      });
    }
  }
  for (c10::IValue& argument : arguments) {
    if (argument.isTensor()) {
      argument = at::autocast::cached_cast(dtype, argument.toTensor(), c10::kXLA);
    } else if (argument.isTensorList()) {
      argument =
          at::autocast::cached_cast(dtype, at::TensorList(argument.toTensorVector()), c10::kXLA);
    }
  }
  op.callBoxed(stack);
}

template <Policy policy>
void cast_for(torch::Library& library, std::initializer_list<std::string_view> names) {
  for (std::string_view name : names) {
    if (name.ends_with('.')) name.remove_suffix(1);
    library.impl(std::string(name).c_str(),
                 torch::CppFunction::makeFromBoxedFunction<cast_and_call<policy>>());
  }
}

TORCH_LIBRARY_IMPL(_, AutocastXLA, library) {
  library.fallback(torch::CppFunction::makeFallthrough());
}

#define FIRESTEEL_OPERATOR(name, ...) std::string_view(#name "." #__VA_ARGS__),

TORCH_LIBRARY_IMPL(aten, AutocastXLA, library) {
  cast_for<Policy::narrow>(library, {AT_FORALL_LOWER_PRECISION_FP(FIRESTEEL_OPERATOR)});
  cast_for<Policy::wide>(library, {AT_FORALL_FP32(FIRESTEEL_OPERATOR)});
  cast_for<Policy::wide>(library, {AT_FORALL_FP32_SET_OPT_DTYPE(FIRESTEEL_OPERATOR)});
  cast_for<Policy::wide>(library, {"binary_cross_entropy", "norm.Scalar", "norm.ScalarOpt_dim"});
  cast_for<Policy::promote>(library, {AT_FORALL_PROMOTE(FIRESTEEL_OPERATOR)});
}

}  // namespace
}  // namespace firesteel::detail::xla
