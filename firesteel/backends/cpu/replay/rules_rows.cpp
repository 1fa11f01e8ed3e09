// The operators that work on the rows of a contiguous matrix.

#include <algorithm>

#include "firesteel/backends/cpu/replay/lowering.h"

namespace firesteel::detail::cpu {
namespace {

constexpr at::MemoryFormat kRowMajor = at::MemoryFormat::Contiguous;

bool can_lay_out(const at::Tensor& tensor) {
  return is_plain_float(tensor) && (tensor.dim() <= 4 || tensor.is_contiguous());
}

bool lower_sum(Lowering& lowering, const Call& call) {
  const at::Tensor in = call.tensor("self");
  const at::Tensor& result = call.results[0];
  if (!are_laid_out({in, result}) || call["dim"].isNone() || result.numel() == 1) return false;
  const std::vector<int64_t> axes = call["dim"].toIntVector();
  const auto is_leading = [&](int64_t axis) {
    return c10::maybe_wrap_dim(axis, in.dim()) < std::ssize(axes);
  };
  if (!std::ranges::all_of(axes, is_leading)) return false;
  auto& task =
      lowering.launch(lowering.kernels().sum_rows, {in.numel() / result.numel(), result.numel()});
  lowering.write(task.out, result);
  lowering.read(task.in, in);
  return true;
}

void bind_gradients(Lowering& lowering, Normalization& task, const Call& call,
                    const at::Tensor& gradient) {
  lowering.write(task.in_gradient, call.results[0]);
  lowering.write(task.weight_gradient, call.results[1]);
  lowering.write(task.bias_gradient, call.results[2]);
  lowering.read(task.out_gradient, gradient);
  if (call.results[0].defined()) lowering.allow_in_place();
}

void bind_results(Lowering& lowering, Normalization& task, const Call& call,
                  const at::Tensor& out) {
  task.epsilon = call["eps"].toDouble();
  lowering.write(task.out, out);
  lowering.write(task.mean, call.results[1]);
  lowering.write(task.inverse_deviation, call.results[2]);
  lowering.read(task.bias, call.tensor("bias"));
}

bool lower_layer_norm(Lowering& lowering, const Call& call) {
  const at::Tensor in = call.tensor("input");
  at::Tensor gradient = call.tensor("grad_out");
  const bool backward = gradient.defined();
  if (!are_laid_out({in, call.tensor("weight"), call.tensor("bias"), call.results[0]}) ||
      (backward && !can_lay_out(gradient))) {
    return false;
  }
  if (backward) gradient = lowering.laid_out(gradient, kRowMajor);
  const int64_t columns = c10::multiply_integers(call["normalized_shape"].toIntVector());
  const Kernels& kernels = lowering.kernels();
  auto& task = lowering.launch(backward ? kernels.layer_norm_backward : kernels.layer_norm,
                               {in.numel() / columns, columns});
  if (backward) {
    bind_gradients(lowering, task, call, gradient);
    lowering.read(task.mean, call.tensor("mean"));
    lowering.read(task.inverse_deviation, call.tensor("rstd"));
  } else {
    bind_results(lowering, task, call, call.results[0]);
  }
  lowering.read(task.in, in);
  lowering.read(task.weight, call.tensor("weight"));
  return true;
}

// The rows are the pixels of channels-last images, or the samples of a matrix.
bool lower_batch_norm(Lowering& lowering, const Call& call) {
  const at::Tensor in = call.tensor("input");
  at::Tensor gradient = call.tensor("grad_out");
  const bool backward = gradient.defined();
  const at::MemoryFormat format = in.dim() == 4 ? at::MemoryFormat::ChannelsLast : kRowMajor;
  if (!call[backward ? "train" : "training"].toBool() || (in.dim() != 2 && in.dim() != 4) ||
      !are_laid_out({in, call.results[0]}, format) || (backward && !can_lay_out(gradient)) ||
      !are_laid_out({call.tensor("weight"), call.tensor("bias"), call.tensor("running_mean"),
                     call.tensor("running_var")})) {
    return false;
  }
  if (backward) gradient = lowering.laid_out(gradient, format);
  const Kernels& kernels = lowering.kernels();
  auto& task = lowering.launch(backward ? kernels.batch_norm_backward : kernels.batch_norm,
                               {in.numel() / in.size(1), in.size(1)});
  if (backward) {
    bind_gradients(lowering, task, call, gradient);
    lowering.read(task.mean, call.tensor("save_mean"));
    lowering.read(task.inverse_deviation, call.tensor("save_invstd"));
  } else {
    at::Tensor out = call.results[0];
    task.relu = lowering.absorb_relu(out);
    task.momentum = call["momentum"].toDouble();
    bind_results(lowering, task, call, out);
    lowering.write(task.running_mean, call.tensor("running_mean"));
    lowering.write(task.running_variance, call.tensor("running_var"));
  }
  lowering.read(task.in, in);
  lowering.read(task.weight, call.tensor("weight"));
  return true;
}

}  // namespace

void add_row_rules(Rules& rules) {
  rules["sum.dim_IntList"] = lower_sum;
  rules["native_layer_norm"] = rules["native_layer_norm_backward"] = lower_layer_norm;
  rules["native_batch_norm"] = rules["native_batch_norm_backward"] = lower_batch_norm;
}

}  // namespace firesteel::detail::cpu
