#include "firesteel/backends/cpu/sequence/indexed.h"

#include <ATen/EmptyTensor.h>
#include <ATen/core/Reduction.h>
#include <ATen/ops/embedding_dense_backward_ops.h>
#include <c10/util/Exception.h>
#include <c10/util/SmallVector.h>
#include <torch/library.h>

#include <algorithm>

#include "firesteel/backends/cpu/matmul.h"
#include "firesteel/backends/cpu/tuned_scope.h"

namespace firesteel::detail::cpu {
namespace {

// The error has LibTorch's type, so that a program catches it with capture as it does without.
void check_index(int64_t index, int64_t size, const char* where, const char* what) {
  TORCH_CHECK_INDEX(index >= 0 && index < size, where, ": expected ", what, " from 0 to ", size - 1,
                    ", got ", index);
}

/// Calls `visit(i, place, weight)` for each target `i` that is not ignored.
template <class F>
void for_each_target(const Likelihood& task, const F& visit) {
  for (int64_t row = 0, i = 0; row < task.rows; ++row) {
    for (int64_t j = 0; j < task.depth; ++j, ++i) {
      const int64_t target = task.targets[i];
      if (target == task.ignored) continue;
      check_index(target, task.classes, "nll_loss", "a target");
      visit(i, (row * task.classes + target) * task.depth + j,
            task.weights != nullptr ? task.weights[target] : 1.F);
    }
  }
}

at::Tensor tuned_embedding_backward(c10::DispatchKeySet keys, const at::Tensor& gradient,
                                    const at::Tensor& indices, c10::SymInt entries,
                                    c10::SymInt padding, bool scales) {
  const auto pass_on = [&] {
    return at::_ops::embedding_dense_backward::redispatch(keys & kBackends, gradient, indices,
                                                          entries, padding, scales);
  };
  if (!TunedScope::active() || kernels() == nullptr || scales || !is_plain_float(gradient) ||
      !indices.is_cpu() || indices.scalar_type() != at::kLong ||
      gradient.numel() != indices.numel() * gradient.size(-1)) {
    return pass_on();
  }
  const at::Tensor rows = gradient.contiguous();
  const at::Tensor places = indices.contiguous();
  Picking task{1,
               entries.expect_int(),
               places.numel(),
               rows.size(-1),
               false,
               padding.expect_int(),
               places.const_data_ptr<int64_t>(),
               rows.const_data_ptr<float>()};
  const auto [least, most] = std::minmax_element(task.indices, task.indices + task.count);
  if (*least < 0 || *most >= task.entries) return pass_on();
  at::Tensor table = at::detail::empty_cpu({task.entries, task.inner}, at::kFloat);
  task.out = table.mutable_data_ptr<float>();
  kernels()->sequence->add_at(task);
  return table;
}

TORCH_LIBRARY_IMPL(aten, BackendSelect, library) {
  library.impl("embedding_dense_backward", TORCH_FN(tuned_embedding_backward));
}

}  // namespace

void likelihood(const Likelihood& task) {
  if (task.reduction == at::Reduction::None) {
    std::fill_n(task.out, task.rows * task.depth, 0.F);
    for_each_target(task, [&](int64_t i, int64_t place, float weight) {
      task.out[i] = -task.in[place] * weight;
    });
    *task.total_weight = 0;
    return;
  }
  double sum = 0;
  double total = 0;
  for_each_target(task, [&](int64_t /*i*/, int64_t place, float weight) {
    sum -= task.in[place] * weight;
    total += weight;
  });
  *task.total_weight = static_cast<float>(total);
  *task.out = static_cast<float>(task.reduction == at::Reduction::Mean ? sum / total : sum);
}

void likelihood_backward(const Likelihood& task) {
  constexpr int kSpare = 16;
  constexpr int kOnStack = 256;
  c10::SmallVector<int32_t, kOnStack + kSpare> targets(task.rows * task.depth + kSpare);
  c10::SmallVector<float, kOnStack> gradients(task.rows * task.depth);
  const float common =
      task.reduction == at::Reduction::Mean ? *task.in / *task.total_weight : *task.in;
  for_each_target(task, [&](int64_t i, int64_t /*place*/, float weight) {
    targets[i] = static_cast<int32_t>(task.targets[i]);
    gradients[i] = -weight * (task.reduction == at::Reduction::None ? task.in[i] : common);
  });
  kernels()->sequence->spread_over_classes({task.rows, task.classes, task.depth, targets.data(),
                                            gradients.data(), task.logarithms, task.out});
}

void check_and_pick(const NamedPicking& task) {
  const int64_t count = task.is_by_element ? task.outer * task.count * task.inner : task.count;
  for (int64_t i = 0; i < count; ++i)
    check_index(task.indices[i], task.entries, task.name, "an index");
  (task.adds ? kernels()->sequence->add_at : kernels()->sequence->pick)(task);
}

}  // namespace firesteel::detail::cpu
