// Convolution and pooling of channels-last images.

#include <ATen/Parallel.h>

#include <algorithm>

#include "firesteel/backends/cpu/image/image_kernels.h"
#include "firesteel/backends/cpu/replay/lowering.h"

namespace firesteel::detail::cpu {
namespace {

constexpr at::MemoryFormat kChannelsLast = at::MemoryFormat::ChannelsLast;

// The threads share out whole images.
std::optional<Window> window_of(const Call& call, const at::Tensor& in, const at::Tensor& out,
                                at::IntArrayRef size) {
  const auto is_one = [](int64_t dilation) { return dilation == 1; };
  if (in.dim() != 4 || !are_laid_out({in}, kChannelsLast) || !is_plain_float(out) ||
      !std::ranges::all_of(call["dilation"].toIntVector(), is_one) ||
      in.size(0) < at::get_num_threads() || in.numel() / in.size(0) > INT32_MAX) {
    return std::nullopt;
  }
  const std::vector<int64_t> given = call["stride"].toIntVector();
  const at::IntArrayRef stride = given.empty() ? size : given;
  const std::vector<int64_t> padding = call["padding"].toIntVector();
  return Window{in.size(0),
                in.size(1),
                {in.size(2), out.size(2), size.front(), stride.front(), padding.front()},
                {in.size(3), out.size(3), size.back(), stride.back(), padding.back()}};
}

// With more channels than these, or fewer filters, oneDNN's kernels are the faster.
bool beats_one_dnn(const Window& window, int64_t filters) {
  return filters % 16 == 0 && window.channels * filters <= 128 * 128 && window.x.out >= 4 &&
         (filters > 16 || window.channels < 8);
}

bool lower_convolution(Lowering& lowering, const Call& call) {
  const at::Tensor in = call.tensor("input");
  const at::Tensor weight = call.tensor("weight");
  at::Tensor gradient = call.tensor("grad_output");
  const bool backward = gradient.defined();
  if (weight.dim() != 4 || call["transposed"].toBool() || call["groups"].toInt() != 1) return false;
  at::Tensor result = call.results[0];
  const auto window = window_of(call, in, backward ? gradient : result, weight.sizes().slice(2));
  const auto can_reverse = [](const Window::Axis& axis) {
    return axis.stride == 1 && axis.padding < axis.size;
  };
  if (!window || !beats_one_dnn(*window, weight.size(0)) || !are_laid_out({call.tensor("bias")}) ||
      !are_laid_out({weight, result, backward ? call.results[1] : at::Tensor()}, kChannelsLast) ||
      (backward && result.defined() && !(can_reverse(window->y) && can_reverse(window->x)))) {
    return false;
  }
  if (backward) gradient = lowering.laid_out(gradient, kChannelsLast);
  const ImageKernels& kernels = *lowering.kernels().image;
  auto& task = lowering.launch(backward ? kernels.convolve_backward : kernels.convolve,
                               {*window, weight.size(0)});
  lowering.read(task.in, in);
  lowering.read(task.weight, weight);
  if (backward) {
    lowering.read(task.out_gradient, gradient);
    lowering.write(task.in_gradient, result);
    lowering.write(task.weight_gradient, call.results[1]);
    lowering.write(task.bias_gradient, call.results[2]);
  } else {
    task.relu = lowering.absorb_relu(result);
    lowering.read(task.bias, call.tensor("bias"));
    lowering.write(task.out, result);
  }
  return true;
}

std::optional<Window> pooling_window(const Call& call, const at::Tensor& indices,
                                     const at::Tensor& pooled) {
  if (indices.dim() != 4 || !indices.is_contiguous(kChannelsLast) ||
      indices.scalar_type() != at::kLong || !are_laid_out({call.results[0]}, kChannelsLast)) {
    return std::nullopt;
  }
  return window_of(call, call.tensor("self"), pooled, call["kernel_size"].toIntVector());
}

bool lower_max_pool(Lowering& lowering, const Call& call) {
  const auto window = pooling_window(call, call.results[1], call.results[0]);
  if (!window) return false;
  auto& task = lowering.launch(lowering.kernels().image->max_pool, {*window});
  lowering.read(task.in, call.tensor("self"));
  lowering.write(task.out, call.results[0]);
  lowering.write(task.indices, call.results[1]);
  return true;
}

// If `image` is what was pooled, its largest values tell where a ReLU before the pooling let the
// gradient through, and are fewer to read.
at::Tensor maxima_of(const Lowering& lowering, const at::Tensor& image, const at::Tensor& indices) {
  const Call* const pooling = lowering.writer_of(indices);
  if (pooling == nullptr || pooling->name != "max_pool2d_with_indices") return {};
  const at::Tensor pooled = pooling->tensor("self");
  const at::Tensor& maxima = pooling->results[0];
  const bool holds = pooled.is_alias_of(image) && graph::is_same_view(pooled, image) &&
                     graph::is_same_view(pooling->results[1], indices) &&
                     lowering.writer_of(image) < pooling && lowering.writer_of(maxima) == pooling;
  return holds ? maxima : at::Tensor();
}

bool lower_max_pool_backward(Lowering& lowering, const Call& call) {
  const at::Tensor indices = call.tensor("indices");
  const auto window = pooling_window(call, indices, call.tensor("grad_output"));
  if (!window) return false;
  const at::Tensor gradient = lowering.laid_out(call.tensor("grad_output"), kChannelsLast);
  auto& task = lowering.launch(lowering.kernels().image->max_pool_backward, {*window});
  at::Tensor result = call.results[0];
  if (const auto gate = lowering.following_relu_backward(result)) {
    if (const at::Tensor maxima = maxima_of(lowering, gate->other, indices); maxima.defined()) {
      lowering.read(task.gate, maxima);
      result = lowering.absorb(*gate);
    }
  }
  lowering.read(task.in, gradient);
  lowering.read(task.indices, indices);
  lowering.write(task.out, result);
  return true;
}

}  // namespace

void add_image_rules(Rules& rules) {
  rules["convolution"] = rules["convolution_backward"] = lower_convolution;
  rules["max_pool2d_with_indices"] = lower_max_pool;
  rules["max_pool2d_with_indices_backward"] = lower_max_pool_backward;
}

}  // namespace firesteel::detail::cpu
