#include <algorithm>

#include "firesteel/backends/cpu/replay/lowering.h"

namespace firesteel::detail::cpu {
namespace {

bool lower_product(Lowering& lowering, const Call& call) {
  const bool has_bias = call.name == "addmm";
  at::Tensor bias = has_bias ? call.tensor("self") : at::Tensor();
  const at::Tensor a = call.tensor(has_bias ? "mat1" : "self");
  const at::Tensor b = call.tensor("mat2");
  at::Tensor result = call.results[0];
  const auto product = product_of(a, b);
  if (!product || !are_laid_out({result}) ||
      (has_bias && !is_bias(bias, call["beta"].toScalar(), call["alpha"].toScalar(), *product))) {
    return false;
  }
  Product& task = lowering.launch(lowering.kernels().multiply, *product);
  if (const auto row = has_bias ? std::nullopt : lowering.following_bias(result, *product)) {
    bias = row->other;
    result = lowering.absorb(*row);
  }
  if (const auto add = lowering.following_add(result)) {
    lowering.read(task.addend, add->other);
    result = lowering.absorb(*add);
  }
  if (const auto gate = lowering.following_relu_backward(result)) {
    lowering.read(task.gate, gate->other);
    result = lowering.absorb(*gate);
  }
  task.relu = lowering.absorb_relu(result);
  lowering.write(task.out, result);
  lowering.read(task.a.data, a);
  lowering.read(task.b.data, b);
  lowering.read(task.bias, bias);
  return true;
}

bool lower_bmm(Lowering& lowering, const Call& call) {
  const at::Tensor a = call.tensor("self");
  const at::Tensor b = call.tensor("mat2");
  const auto product = product_of(a, b);
  if (!product || !are_laid_out({call.results[0]})) return false;
  auto& task = lowering.launch(lowering.kernels().multiply_stacks,
                               {*product, a.size(0), a.stride(0), b.stride(0)});
  lowering.write(task.first.out, call.results[0]);
  lowering.read(task.first.a.data, a);
  lowering.read(task.first.b.data, b);
  return true;
}

bool lower_attention(Lowering& lowering, const Call& call) {
  const at::Tensor query = call.tensor("query");
  const at::Tensor key = call.tensor("key");
  const at::Tensor value = call.tensor("value");
  const bool backward = call.tensor("grad_out").defined();
  const auto attention = attention_of(query, key, value, call["scale"].toOptional<double>(),
                                      call["is_causal"].toBool());
  if (!attention || call.tensor("attn_mask").defined() || call["dropout_p"].toDouble() != 0 ||
      !has_contiguous_rows(backward ? call.tensor("out") : call.results[0]) ||
      (backward && !std::ranges::all_of(call.results, has_contiguous_rows))) {
    return false;
  }
  at::Tensor gradient = call.tensor("grad_out");
  if (backward && !has_contiguous_rows(gradient)) {
    gradient = lowering.laid_out(gradient, at::MemoryFormat::Contiguous);
  }
  auto& task = lowering.launch(
      backward ? lowering.kernels().attend_backward : lowering.kernels().attend, *attention);
  const auto pointer = [](Attention::Heads& heads, const at::Tensor& tensor) -> float*& {
    heads = {nullptr, tensor.stride(0), tensor.stride(1), tensor.stride(2)};
    return heads.data;
  };
  const auto read = [&](auto& heads, const at::Tensor& from) {
    lowering.read(pointer(heads, from), from);
  };
  const auto write = [&](auto& heads, size_t result) {
    lowering.write(pointer(heads, call.results[result]), call.results[result]);
  };
  read(task.query, query);
  read(task.key, key);
  read(task.value, value);
  if (backward) {
    read(task.out, call.tensor("out"));
    read(task.log_sum, call.tensor("logsumexp"));
    read(task.out_gradient, gradient);
    write(task.query_gradient, 0);
    write(task.key_gradient, 1);
    write(task.value_gradient, 2);
  } else {
    write(task.out, 0);
    write(task.log_sum, 1);
  }
  return true;
}

}  // namespace

void add_matrix_rules(Rules& rules) {
  rules["mm"] = rules["addmm"] = lower_product;
  rules["bmm"] = lower_bmm;
  rules["_scaled_dot_product_flash_attention_for_cpu"] = lower_attention;
  rules["_scaled_dot_product_flash_attention_for_cpu_backward"] = lower_attention;
}

}  // namespace firesteel::detail::cpu
