// Max-pooling, as tuned operators and in a replay.

#include <ATen/ATen.h>
#include <ATen/EmptyTensor.h>
#include <ATen/Parallel.h>
#include <torch/library.h>

#include "firesteel/backends/cpu/image/launcher.h"
#include "firesteel/backends/cpu/tuned_scope.h"

namespace firesteel::detail::cpu {
namespace {

struct PoolingPlan {
  /// Each plane of a contiguous image counts as an image of one channel.
  Window window;
  at::MemoryFormat format;
  std::array<int64_t, 4> pooled_sizes;

  bool has_planes() const { return format == at::MemoryFormat::Contiguous; }
  auto forward() const {
    return has_planes() ? kernels()->image->max_pool_planes : kernels()->image->max_pool;
  }
  auto backward() const {
    return has_planes() ? kernels()->image->max_pool_planes_backward
                        : kernels()->image->max_pool_backward;
  }
  bool fits_indices(const at::Tensor& indices) const {
    return indices.is_cpu() && indices.layout() == at::kStrided &&
           indices.scalar_type() == at::kLong && indices.sizes() == at::IntArrayRef(pooled_sizes) &&
           indices.is_contiguous(format);
  }
  // The threads share out whole images.
  bool splits_backward() const { return window.images >= at::get_num_threads(); }
};

// Empty where LibTorch would refuse the arguments.
std::optional<PoolingPlan> plan_pooling(const at::Tensor& in, at::IntArrayRef size,
                                        at::IntArrayRef stride, at::IntArrayRef padding,
                                        at::IntArrayRef dilation, bool ceil_mode) {
  if (kernels() == nullptr || !suits_image_kernels(in) || in.dim() != 4) return std::nullopt;
  PoolingPlan plan{{in.size(0), in.size(1)}, in.suggest_memory_format(), {in.size(0), in.size(1)}};
  if (!in.is_contiguous(plan.format)) return std::nullopt;
  if (plan.has_planes()) plan.window = {in.size(0) * in.size(1), 1};
  for (const int i : {0, 1}) {
    const auto of = [&](at::IntArrayRef list) {
      return list.empty() || list.size() > 2 ? -1 : i == 0 ? list.front() : list.back();
    };
    Window::Axis axis{in.size(2 + i), 0, of(size), of(stride.empty() ? size : stride), of(padding)};
    if (axis.size < 1 || axis.size > (plan.has_planes() ? 4 : INT32_MAX) || axis.stride < 1 ||
        axis.stride > INT32_MAX || axis.padding < 0 || axis.padding > axis.size / 2 ||
        of(dilation) != 1 || axis.in + 2 * axis.padding < axis.size) {
      return std::nullopt;
    }
    const int64_t room = axis.in + 2 * axis.padding - axis.size + (ceil_mode ? axis.stride - 1 : 0);
    axis.out = plan.pooled_sizes[2 + i] =
        std::min(room, axis.in + axis.padding - 1) / axis.stride + 1;
    (i == 0 ? plan.window.y : plan.window.x) = axis;
  }
  // The kernel for planes has a table of each window's places.
  if (plan.has_planes() && in.size(2) * in.size(3) > 1 << 20) return std::nullopt;
  return plan;
}

std::optional<PoolingPlan> plan_pooling(const Call& call) {
  const auto list = [&](const char* name) { return call[name].toIntVector(); };
  return plan_pooling(call.tensor("self"), list("kernel_size"), list("stride"), list("padding"),
                      list("dilation"), call["ceil_mode"].toBool());
}

bool lower_max_pool(Lowering& lowering, const Call& call) {
  const auto plan = plan_pooling(call);
  if (!plan || !are_laid_out({call.results[0]}, plan->format) ||
      !plan->fits_indices(call.results[1]))
    return false;
  auto& task = lowering.launch(plan->forward(), {plan->window});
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
  at::Tensor result = call.results[0];
  const auto plan = plan_pooling(call);
  if (!plan || !plan->splits_backward() || !plan->fits_indices(indices) ||
      !is_plain_float(call.tensor("grad_output")) || !are_laid_out({result}, plan->format)) {
    return false;
  }
  const at::Tensor gradient = lowering.laid_out(call.tensor("grad_output"), plan->format);
  auto& task = lowering.launch(plan->backward(), {plan->window});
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

std::tuple<at::Tensor, at::Tensor> tuned_max_pool(c10::DispatchKeySet keys, const at::Tensor& in,
                                                  at::IntArrayRef size, at::IntArrayRef stride,
                                                  at::IntArrayRef padding, at::IntArrayRef dilation,
                                                  bool ceil_mode) {
  const auto plan = TunedScope::active()
                        ? plan_pooling(in, size, stride, padding, dilation, ceil_mode)
                        : std::nullopt;
  if (!plan) {
    return at::_ops::max_pool2d_with_indices::redispatch(keys & kBackends, in, size, stride,
                                                         padding, dilation, ceil_mode);
  }
  const at::Tensor out = at::detail::empty_cpu(plan->pooled_sizes, at::kFloat, false, plan->format);
  const at::Tensor indices =
      at::detail::empty_cpu(plan->pooled_sizes, at::kLong, false, plan->format);
  plan->forward()({plan->window, in.const_data_ptr<float>(), out.mutable_data_ptr<float>(),
                   indices.mutable_data_ptr<int64_t>()});
  return {out, indices};
}

// The kernel for channels-last images looks for an index only under its window, and a caller may
// pass any. So only a replay takes that one.
at::Tensor tuned_max_pool_backward(c10::DispatchKeySet keys, const at::Tensor& gradient,
                                   const at::Tensor& in, at::IntArrayRef size,
                                   at::IntArrayRef stride, at::IntArrayRef padding,
                                   at::IntArrayRef dilation, bool ceil_mode,
                                   const at::Tensor& indices) {
  const auto plan = TunedScope::active()
                        ? plan_pooling(in, size, stride, padding, dilation, ceil_mode)
                        : std::nullopt;
  if (!plan || !plan->has_planes() || !plan->fits_indices(indices) || !is_plain_float(gradient) ||
      gradient.sizes() != indices.sizes()) {
    return at::_ops::max_pool2d_with_indices_backward::redispatch(
        keys & kBackends, gradient, in, size, stride, padding, dilation, ceil_mode, indices);
  }
  const at::Tensor dense = gradient.contiguous();
  at::Tensor out = at::detail::empty_cpu(in.sizes(), at::kFloat);
  plan->backward()({plan->window, dense.const_data_ptr<float>(), out.mutable_data_ptr<float>(),
                    const_cast<int64_t*>(indices.const_data_ptr<int64_t>())});
  return out;
}

TORCH_LIBRARY_IMPL(aten, BackendSelect, library) {
  library.impl("max_pool2d_with_indices", TORCH_FN(tuned_max_pool));
  library.impl("max_pool2d_with_indices_backward", TORCH_FN(tuned_max_pool_backward));
}

}  // namespace

void add_pooling_rules(Rules& rules) {
  rules["max_pool2d_with_indices"] = lower_max_pool;
  rules["max_pool2d_with_indices_backward"] = lower_max_pool_backward;
}

}  // namespace firesteel::detail::cpu
