#include <ATen/ATen.h>
#include <ATen/EmptyTensor.h>
#include <torch/library.h>

#include "firesteel/backends/cpu/image/image_kernels.h"
#include "firesteel/backends/cpu/matmul.h"
#include "firesteel/backends/cpu/tuned_scope.h"

namespace firesteel::detail::cpu {
namespace {

// Of small windows over contiguous images, each of whose planes counts as an image of one channel.
std::optional<Window> window_over_planes(const at::Tensor& in, at::IntArrayRef size,
                                         at::IntArrayRef stride, at::IntArrayRef padding) {
  if (!TunedScope::active() || kernels() == nullptr || !is_plain_float(in) || in.dim() != 4 ||
      !in.is_contiguous() || in.suggest_memory_format() != at::MemoryFormat::Contiguous ||
      size.size() != 2 || stride.size() != 2 || padding.size() != 2 ||
      in.size(2) * in.size(3) > 1 << 20) {
    return std::nullopt;
  }
  Window window{in.size(0) * in.size(1), 1};
  for (const int i : {0, 1}) {
    const int64_t room = in.size(2 + i) + 2 * padding[i] - size[i];
    if (size[i] < 1 || size[i] > 4 || stride[i] < 1 || padding[i] < 0 || padding[i] > size[i] / 2 ||
        room < 0) {
      return std::nullopt;
    }
    (i == 0 ? window.y : window.x) = {in.size(2 + i), room / stride[i] + 1, size[i], stride[i],
                                      padding[i]};
  }
  return window;
}

std::tuple<at::Tensor, at::Tensor> tuned_max_pool(c10::DispatchKeySet keys, const at::Tensor& in,
                                                  at::IntArrayRef size, at::IntArrayRef stride,
                                                  at::IntArrayRef padding, at::IntArrayRef dilation,
                                                  bool ceil_mode) {
  const auto window = window_over_planes(in, size, stride.empty() ? size : stride, padding);
  if (!window || ceil_mode || dilation != at::IntArrayRef{1, 1}) {
    return at::_ops::max_pool2d_with_indices::redispatch(keys & kBackends, in, size, stride,
                                                         padding, dilation, ceil_mode);
  }
  const std::array sizes{in.size(0), in.size(1), window->y.out, window->x.out};
  const at::Tensor out = at::detail::empty_cpu(sizes, at::kFloat);
  const at::Tensor indices = at::detail::empty_cpu(sizes, at::kLong);
  kernels()->image->max_pool_planes({*window, in.const_data_ptr<float>(),
                                     out.mutable_data_ptr<float>(),
                                     indices.mutable_data_ptr<int64_t>()});
  return {out, indices};
}

TORCH_LIBRARY_IMPL(aten, BackendSelect, library) {
  library.impl("max_pool2d_with_indices", TORCH_FN(tuned_max_pool));
}

}  // namespace
}  // namespace firesteel::detail::cpu
