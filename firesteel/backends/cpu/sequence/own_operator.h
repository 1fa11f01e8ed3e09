#pragma once

// LibTorch takes some layers apart into many small operators before autograd sees them. Inside a
// TunedScope, such a layer is one operator of Firesteel's, with one more for its backward pass.

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include "firesteel/backends/cpu/tuned_scope.h"

namespace firesteel::detail::cpu {

using MaybeTensor = std::optional<at::Tensor>;

inline MaybeTensor if_defined(const at::Tensor& tensor) {
  return tensor.defined() ? MaybeTensor(tensor) : std::nullopt;
}

/// Whether this thread is in a TunedScope and outside autocast, on a processor with kernels.
bool may_replace_layers();

/// Whether it is a strided CPU tensor that no transform, subclass or forward gradient follows.
bool is_ordinary(const at::Tensor& tensor);

/// Calls an operator through the dispatcher, where the tracer sees it. `kKernel` gives its type.
template <auto kKernel>
auto own_operator(const char* name) {
  return c10::Dispatcher::singleton()
      .findSchemaOrThrow(name, "")
      .typed<std::remove_pointer_t<decltype(kKernel)>>();
}

/// Defines an operator that autograd passes over, since its caller gives it a backward pass.
template <auto kKernel>
void define_operator(torch::Library& library, const char* name, const char* signature,
                     const std::vector<at::Tag>& tags = {}) {
  library.def((std::string(name) + signature).c_str(), tags);
  library.impl(name, torch::dispatch(c10::DispatchKey::CPU, TORCH_FN(kKernel)));
  library.impl(name,
               torch::dispatch(c10::DispatchKey::Autograd, torch::CppFunction::makeFallthrough()));
}

/// Makes the composite `Operator` call `kTry`, and `kParts` if that returns nothing.
template <class Operator, auto kTry, typename Operator::schema* kParts,
          class Schema = typename Operator::schema>
struct ReplacedLayer;

template <class Operator, auto kTry, typename Operator::schema* kParts, class Result,
          class... Arguments>
struct ReplacedLayer<Operator, kTry, kParts, Result(Arguments...)> {
  static void add_to(torch::Library& library) {
    const std::string full =
        c10::toString(c10::OperatorName(Operator::name, Operator::overload_name));
    const char* const name = full.c_str();
    library.impl(name, torch::dispatch(c10::DispatchKey::AutogradCPU, TORCH_FN(with_autograd)));
    library.impl(name, torch::dispatch(c10::DispatchKey::BackendSelect, TORCH_FN(in_inference)));
  }

 private:
  static Result with_autograd(Arguments... arguments) {
    auto result = may_replace_layers() ? kTry(arguments...) : std::nullopt;
    return result ? *std::move(result) : kParts(arguments...);
  }
  static Result in_inference(c10::DispatchKeySet keys, Arguments... arguments) {
    auto result = may_replace_layers() ? kTry(arguments...) : std::nullopt;
    return result ? *std::move(result) : Operator::redispatch(keys & kBackends, arguments...);
  }
};

using TensorFormula = c10::function_ref<std::vector<at::Tensor>(const std::vector<at::Tensor>&)>;

/// The gradients of `inputs`, from a formula in LibTorch's operators, so that they can be
/// differentiated in turn. Inputs and `out_gradients` may be undefined.
std::vector<at::Tensor> differentiable_gradients(std::vector<at::Tensor> inputs,
                                                 at::TensorList out_gradients,
                                                 TensorFormula formula);

}  // namespace firesteel::detail::cpu
