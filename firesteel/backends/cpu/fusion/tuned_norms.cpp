// The norms in a step that is not captured. Each passes on a call that is small or unusual, and so
// LibTorch still reports what is wrong with one.

#include <ATen/ATen.h>
#include <torch/library.h>

#include <algorithm>

#include "firesteel/backends/cpu/fusion/norms.h"
#include "firesteel/backends/cpu/fusion/scheduler.h"
#include "firesteel/backends/cpu/matmul.h"
#include "firesteel/backends/cpu/tuned_scope.h"

namespace firesteel::detail::cpu {
namespace {

using OptionalTensor = const std::optional<at::Tensor>&;
using ThreeTensors = std::tuple<at::Tensor, at::Tensor, at::Tensor>;

at::Tensor given(OptionalTensor tensor) { return tensor.value_or(at::Tensor()); }

// Below this size, planning the loops costs more than they gain.
bool is_worth_planning(const at::Tensor& in) {
  constexpr int64_t kLeast = 1 << 15;
  return TunedScope::active() && kernels() != nullptr && is_plain_float(in) && in.dim() >= 2 &&
         in.dim() <= 5 && in.numel() >= kLeast && in.numel() > in.size(1) &&
         in.is_contiguous(in.suggest_memory_format());
}

/// Whether each is undefined, or contiguous floats of these sizes.
bool have_sizes(std::initializer_list<at::Tensor> tensors, at::IntArrayRef sizes) {
  return std::ranges::all_of(tensors, [&](const at::Tensor& it) {
    return !it.defined() || (is_plain_float(it) && it.sizes() == sizes && it.is_contiguous());
  });
}

bool fits_channels(const NormTensors& norm) {
  return is_worth_planning(norm.in) &&
         have_sizes({norm.weight, norm.bias, norm.running_mean, norm.running_variance},
                    {norm.in.size(1)}) &&
         (norm.is_training || (norm.running_mean.defined() && norm.running_variance.defined()));
}

bool fits_groups(const NormTensors& norm, int64_t batch, int64_t channels, int64_t rest) {
  return fits_channels(norm) && norm.in.size(0) == batch && norm.in.size(1) == channels &&
         norm.in.numel() / (batch * channels) == rest && norm.groups > 0 &&
         channels % norm.groups == 0;
}

bool fits_gradient(const NormTensors& norm, at::IntArrayRef statistics) {
  return is_plain_float(norm.out_gradient) && norm.out_gradient.sizes() == norm.in.sizes() &&
         (!norm.is_training || (norm.mean.defined() && norm.inverse_deviation.defined() &&
                                have_sizes({norm.mean, norm.inverse_deviation}, statistics)));
}

at::Tensor new_like(const at::Tensor& in) {
  return at::empty(in.sizes(), in.options().memory_format(in.suggest_memory_format()));
}

ThreeTensors normalize(NormTensors& norm, at::IntArrayRef statistics, NormSketcher sketch_of) {
  norm.out = new_like(norm.in);
  norm.mean = at::empty(statistics, norm.in.options());
  norm.inverse_deviation = at::empty(statistics, norm.in.options());
  run_sketch(sketch_of(norm));
  return {norm.out, norm.mean, norm.inverse_deviation};
}

ThreeTensors pass_back(NormTensors& norm, std::array<bool, 3> wanted, NormSketcher sketch_of) {
  if (wanted[0]) norm.in_gradient = new_like(norm.in);
  if (wanted[1]) norm.weight_gradient = at::empty({norm.in.size(1)}, norm.in.options());
  if (wanted[2]) norm.bias_gradient = at::empty({norm.in.size(1)}, norm.in.options());
  run_sketch(sketch_of(norm));
  return {norm.in_gradient, norm.weight_gradient, norm.bias_gradient};
}

ThreeTensors tuned_batch_norm(c10::DispatchKeySet keys, const at::Tensor& in, OptionalTensor weight,
                              OptionalTensor bias, OptionalTensor running_mean,
                              OptionalTensor running_variance, bool is_training, double momentum,
                              double epsilon) {
  NormTensors norm{.in = in,
                   .weight = given(weight),
                   .epsilon = epsilon,
                   .is_training = is_training,
                   .running_mean = given(running_mean),
                   .running_variance = given(running_variance),
                   .momentum = momentum,
                   .bias = given(bias)};
  if (fits_channels(norm))
    return normalize(norm, {is_training ? in.size(1) : 0}, sketch_batch_norm);
  return at::_ops::native_batch_norm::redispatch(keys & kBackends, in, weight, bias, running_mean,
                                                 running_variance, is_training, momentum, epsilon);
}

ThreeTensors tuned_batch_norm_backward(c10::DispatchKeySet keys, const at::Tensor& gradient,
                                       const at::Tensor& in, OptionalTensor weight,
                                       OptionalTensor running_mean, OptionalTensor running_variance,
                                       OptionalTensor mean, OptionalTensor inverse_deviation,
                                       bool is_training, double epsilon,
                                       std::array<bool, 3> wanted) {
  NormTensors norm{.in = in,
                   .weight = given(weight),
                   .epsilon = epsilon,
                   .mean = given(mean),
                   .inverse_deviation = given(inverse_deviation),
                   .is_training = is_training,
                   .running_mean = given(running_mean),
                   .running_variance = given(running_variance),
                   .out_gradient = gradient};
  if (fits_channels(norm) && fits_gradient(norm, {in.size(1)})) {
    return pass_back(norm, wanted, sketch_batch_norm_backward);
  }
  return at::_ops::native_batch_norm_backward::redispatch(
      keys & kBackends, gradient, in, weight, running_mean, running_variance, mean,
      inverse_deviation, is_training, epsilon, wanted);
}

ThreeTensors tuned_group_norm(c10::DispatchKeySet keys, const at::Tensor& in, OptionalTensor weight,
                              OptionalTensor bias, int64_t batch, int64_t channels, int64_t rest,
                              int64_t groups, double epsilon) {
  NormTensors norm{
      .in = in, .weight = given(weight), .epsilon = epsilon, .groups = groups, .bias = given(bias)};
  if (fits_groups(norm, batch, channels, rest)) {
    return normalize(norm, {batch, groups}, sketch_group_norm);
  }
  return at::_ops::native_group_norm::redispatch(keys & kBackends, in, weight, bias, batch,
                                                 channels, rest, groups, epsilon);
}

ThreeTensors tuned_group_norm_backward(c10::DispatchKeySet keys, const at::Tensor& gradient,
                                       const at::Tensor& in, const at::Tensor& mean,
                                       const at::Tensor& inverse_deviation, OptionalTensor weight,
                                       int64_t batch, int64_t channels, int64_t rest,
                                       int64_t groups, std::array<bool, 3> wanted) {
  NormTensors norm{.in = in,
                   .weight = given(weight),
                   .mean = mean,
                   .inverse_deviation = inverse_deviation,
                   .groups = groups,
                   .out_gradient = gradient};
  if (fits_groups(norm, batch, channels, rest) && fits_gradient(norm, {batch, groups})) {
    return pass_back(norm, wanted, sketch_group_norm_backward);
  }
  return at::_ops::native_group_norm_backward::redispatch(keys & kBackends, gradient, in, mean,
                                                          inverse_deviation, weight, batch,
                                                          channels, rest, groups, wanted);
}

// The rows of a layer norm, if its tensors suit the kernel.
std::optional<Normalization> rows_of(const at::Tensor& in, at::IntArrayRef shape,
                                     const at::Tensor& weight, const at::Tensor& bias) {
  if (!TunedScope::active() || kernels() == nullptr || !is_plain_float(in) || !in.is_contiguous() ||
      shape.empty() || std::cmp_greater(shape.size(), in.dim()) ||
      in.sizes().slice(in.dim() - shape.size()) != shape || !have_sizes({weight, bias}, shape)) {
    return std::nullopt;
  }
  const int64_t columns = c10::multiply_integers(shape);
  return Normalization{in.numel() / columns, columns, in.const_data_ptr<float>(),
                       weight.defined() ? weight.const_data_ptr<float>() : nullptr};
}

at::DimVector sizes_of_statistics(const at::Tensor& in, at::IntArrayRef shape) {
  at::DimVector sizes(in.sizes());
  std::fill(sizes.end() - shape.size(), sizes.end(), 1);
  return sizes;
}

at::Tensor new_floats(float*& pointer, at::IntArrayRef sizes, bool is_wanted = true) {
  at::Tensor tensor = is_wanted ? at::empty(sizes, at::kFloat) : at::Tensor();
  pointer = is_wanted ? tensor.mutable_data_ptr<float>() : nullptr;
  return tensor;
}

ThreeTensors tuned_layer_norm(c10::DispatchKeySet keys, const at::Tensor& in, at::IntArrayRef shape,
                              OptionalTensor weight, OptionalTensor bias, double epsilon) {
  auto task = rows_of(in, shape, given(weight), given(bias));
  if (!task) {
    return at::_ops::native_layer_norm::redispatch(
        keys & kBackends, in, c10::fromIntArrayRefSlow(shape), weight, bias, epsilon);
  }
  task->epsilon = epsilon;
  task->bias = given(bias).defined() ? bias->const_data_ptr<float>() : nullptr;
  const at::DimVector statistics = sizes_of_statistics(in, shape);
  ThreeTensors results{new_floats(task->out, in.sizes()), new_floats(task->mean, statistics),
                       new_floats(task->inverse_deviation, statistics)};
  kernels()->layer_norm(*task);
  return results;
}

ThreeTensors tuned_layer_norm_backward(c10::DispatchKeySet keys, const at::Tensor& gradient,
                                       const at::Tensor& in, at::IntArrayRef shape,
                                       const at::Tensor& mean, const at::Tensor& inverse_deviation,
                                       OptionalTensor weight, OptionalTensor bias,
                                       std::array<bool, 3> wanted) {
  auto task = rows_of(in, shape, given(weight), given(bias));
  if (!task || !gradient.defined() || !mean.defined() || !inverse_deviation.defined() ||
      !have_sizes({gradient}, in.sizes()) ||
      !have_sizes({mean, inverse_deviation}, sizes_of_statistics(in, shape))) {
    return at::_ops::native_layer_norm_backward::redispatch(
        keys & kBackends, gradient, in, c10::fromIntArrayRefSlow(shape), mean, inverse_deviation,
        weight, bias, wanted);
  }
  task->out_gradient = gradient.const_data_ptr<float>();
  task->mean = const_cast<float*>(mean.const_data_ptr<float>());
  task->inverse_deviation = const_cast<float*>(inverse_deviation.const_data_ptr<float>());
  ThreeTensors results{new_floats(task->in_gradient, in.sizes(), wanted[0]),
                       new_floats(task->weight_gradient, shape, wanted[1]),
                       new_floats(task->bias_gradient, shape, wanted[2])};
  kernels()->layer_norm_backward(*task);
  return results;
}

TORCH_LIBRARY_IMPL(aten, BackendSelect, library) {
  library.impl("native_layer_norm", TORCH_FN(tuned_layer_norm));
  library.impl("native_layer_norm_backward", TORCH_FN(tuned_layer_norm_backward));
  library.impl("native_batch_norm", TORCH_FN(tuned_batch_norm));
  library.impl("native_batch_norm_backward", TORCH_FN(tuned_batch_norm_backward));
  library.impl("native_group_norm", TORCH_FN(tuned_group_norm));
  library.impl("native_group_norm_backward", TORCH_FN(tuned_group_norm_backward));
}

}  // namespace
}  // namespace firesteel::detail::cpu
