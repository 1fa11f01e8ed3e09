#include <ATen/ATen.h>
#include <ATen/EmptyTensor.h>
#include <torch/library.h>

#include "firesteel/backends/cpu/image/convolution.h"
#include "firesteel/backends/cpu/tuned_scope.h"

namespace firesteel::detail::cpu {
namespace {

// With the strides that LibTorch would give it.
at::Tensor new_result_of(const ConvolutionCall& call, at::IntArrayRef sizes) {
  const at::MemoryFormat format = call.input.suggest_memory_format();
  return at::detail::empty_cpu(
      sizes, at::kFloat, false,
      format == at::MemoryFormat::ChannelsLast ? format : call.weight.suggest_memory_format());
}

// A size that is symbolic reads as a negative number, which the tasks refuse.
ConvolutionCall call_of(const at::Tensor& input, const at::Tensor& weight,
                        c10::SymIntArrayRef stride, c10::SymIntArrayRef padding,
                        c10::SymIntArrayRef dilation, bool transposed,
                        c10::SymIntArrayRef output_padding, const c10::SymInt& groups) {
  const auto ints = c10::asIntArrayRefUnchecked;
  return {input,          weight,     ints(stride),         ints(padding),
          ints(dilation), transposed, ints(output_padding), groups.maybe_as_int().value_or(0)};
}

at::Tensor tuned_convolution(c10::DispatchKeySet keys, const at::Tensor& input,
                             const at::Tensor& weight, const std::optional<at::Tensor>& bias,
                             c10::SymIntArrayRef stride, c10::SymIntArrayRef padding,
                             c10::SymIntArrayRef dilation, bool transposed,
                             c10::SymIntArrayRef output_padding, c10::SymInt groups) {
  if (TunedScope::active() && kernels() != nullptr) {
    const auto call =
        call_of(input, weight, stride, padding, dilation, transposed, output_padding, groups);
    const at::Tensor addend = bias.value_or(at::Tensor());
    if (const auto task = forward_task(call, addend)) {
      at::Tensor result = new_result_of(call, result_sizes(call, *task));
      launch_forward({}, call, *task, addend, result);
      return result;
    }
  }
  return at::_ops::convolution::redispatch(keys & kBackends, input, weight, bias, stride, padding,
                                           dilation, transposed, output_padding, std::move(groups));
}

std::tuple<at::Tensor, at::Tensor, at::Tensor> tuned_convolution_backward(
    c10::DispatchKeySet keys, const at::Tensor& gradient, const at::Tensor& input,
    const at::Tensor& weight, at::OptionalSymIntArrayRef bias_sizes, c10::SymIntArrayRef stride,
    c10::SymIntArrayRef padding, c10::SymIntArrayRef dilation, bool transposed,
    c10::SymIntArrayRef output_padding, c10::SymInt groups, std::array<bool, 3> wanted) {
  if (TunedScope::active() && kernels() != nullptr) {
    const auto call =
        call_of(input, weight, stride, padding, dilation, transposed, output_padding, groups);
    if (const auto task = backward_task(call, gradient)) {
      std::array<at::Tensor, 3> results;
      if (wanted[0]) results[0] = new_result_of(call, input.sizes());
      if (wanted[1]) results[1] = new_result_of(call, weight.sizes());
      if (wanted[2]) results[2] = at::detail::empty_cpu({gradient.size(1)}, at::kFloat);
      launch_backward({}, call, *task, gradient, results);
      return {results[0], results[1], results[2]};
    }
  }
  return at::_ops::convolution_backward::redispatch(
      keys & kBackends, gradient, input, weight, bias_sizes, stride, padding, dilation, transposed,
      output_padding, std::move(groups), wanted);
}

TORCH_LIBRARY_IMPL(aten, BackendSelect, library) {
  library.impl("convolution", TORCH_FN(tuned_convolution));
  library.impl("convolution_backward", TORCH_FN(tuned_convolution_backward));
}

}  // namespace
}  // namespace firesteel::detail::cpu
