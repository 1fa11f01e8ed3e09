#include "firesteel/backends/cpu/fusion/norms.h"
#include "firesteel/backends/cpu/replay/lowering.h"

namespace firesteel::detail::cpu {
namespace {

constexpr at::MemoryFormat kRowMajor = at::MemoryFormat::Contiguous;

bool can_lay_out(const at::Tensor& tensor) {
  return is_plain_float(tensor) && (tensor.dim() <= 4 || tensor.is_contiguous());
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

/// The forward and backward operators of batch norm and group norm have few names for one tensor.
Rule fused_norm(NormSketcher sketch_of) {
  return [=](Lowering& lowering, const Call& call) {
    const auto first_of = [&](const char* name, const char* other) -> const c10::IValue& {
      return call[name].isNone() ? call[other] : call[name];
    };
    const auto tensor_of = [&](const char* name, const char* other) {
      return call.tensor(call[name].isNone() ? other : name);
    };
    const bool has_mode = !first_of("training", "train").isNone();
    NormTensors norm{.in = call.tensor("input"),
                     .weight = call.tensor("weight"),
                     .epsilon = call["eps"].toOptional<double>().value_or(0),
                     .is_training = has_mode ? first_of("training", "train").toBool()
                                             : call["running_mean"].isNone(),
                     .running_mean = call.tensor("running_mean"),
                     .running_variance = call.tensor("running_var"),
                     .momentum = call["momentum"].toOptional<double>().value_or(0),
                     .groups = call["group"].toOptional<int64_t>().value_or(1),
                     .bias = call.tensor("bias"),
                     .out_gradient = call.tensor("grad_out")};
    if (norm.out_gradient.defined()) {
      norm.mean = tensor_of("save_mean", "mean");
      norm.inverse_deviation = tensor_of("save_invstd", "rstd");
      norm.in_gradient = call.results[0];
      norm.weight_gradient = call.results[1];
      norm.bias_gradient = call.results[2];
    } else {
      norm.out = call.results[0];
      norm.mean = call.results[1];
      norm.inverse_deviation = call.results[2];
    }
    // Group norm is told its batch and channels, which need not be the input's first two sizes.
    const auto has_size = [&](int64_t axis, const char* name) {
      return call[name].isNone() || call[name].toInt() == norm.in.size(axis);
    };
    return is_plain_float(norm.in) && norm.in.dim() >= 2 && has_size(0, "N") && has_size(1, "C") &&
           lowering.fuse(sketch_of(norm));
  };
}

}  // namespace

void add_norm_rules(Rules& rules) {
  rules["native_layer_norm"] = rules["native_layer_norm_backward"] = lower_layer_norm;
  rules["native_batch_norm"] = rules["_native_batch_norm_legit"] =
      rules["_native_batch_norm_legit.no_stats"] = rules["_native_batch_norm_legit_no_training"] =
          fused_norm(sketch_batch_norm);
  rules["native_batch_norm_backward"] = fused_norm(sketch_batch_norm_backward);
  rules["native_group_norm"] = fused_norm(sketch_group_norm);
  rules["native_group_norm_backward"] = fused_norm(sketch_group_norm_backward);
}

}  // namespace firesteel::detail::cpu
