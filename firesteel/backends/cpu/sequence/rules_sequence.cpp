#include <algorithm>

#include "firesteel/backends/cpu/replay/lowering.h"
#include "firesteel/backends/cpu/sequence/attention_task.h"
#include "firesteel/backends/cpu/sequence/rules_indexed.h"
#include "firesteel/backends/cpu/sequence/softmax_task.h"

namespace firesteel::detail::cpu {
namespace {

Rule softmax(SoftmaxKind kind) {
  return [=](Lowering& lowering, const Call& call) {
    const at::Tensor gradient = call.tensor("grad_output");
    const at::Tensor in = call.tensor(gradient.defined() ? "output" : "self");
    const auto found = softmax_of(in, call["dim"].toInt(), kind);
    if (!found || !are_laid_out({in, gradient, call.results[0]})) return false;
    auto& task = lowering.launch(lowering.kernels().sequence->softmax, *found);
    lowering.write(task.out, call.results[0]);
    lowering.read(task.in, in);
    lowering.read(task.gradient, gradient);
    lowering.allow_in_place();
    return true;
  };
}

bool lower_attention(Lowering& lowering, const Call& call) {
  const at::Tensor query = call.tensor("query");
  const at::Tensor key = call.tensor("key");
  const at::Tensor value = call.tensor("value");
  const bool backward = call.tensor("grad_out").defined();
  const at::Tensor mask = call.tensor("attn_mask");
  const auto attention = attention_of(query, key, value, mask, call["scale"].toOptional<double>(),
                                      call["is_causal"].toBool());
  if (!attention || call["dropout_p"].toDouble() != 0 ||
      !has_contiguous_rows(backward ? call.tensor("out") : call.results[0]) ||
      (backward && !std::ranges::all_of(call.results, has_contiguous_rows))) {
    return false;
  }
  at::Tensor gradient = call.tensor("grad_out");
  if (backward && !has_contiguous_rows(gradient)) {
    gradient = lowering.laid_out(gradient, at::MemoryFormat::Contiguous);
  }
  auto& task = lowering.launch(
      backward ? lowering.kernels().sequence->attend_backward : lowering.kernels().sequence->attend,
      *attention);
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
  lowering.read(task.mask.data, mask);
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

void add_sequence_rules(Rules& rules) {
  rules["_softmax"] = rules["_softmax_backward_data"] = softmax(SoftmaxKind::plain);
  rules["_safe_softmax"] = softmax(SoftmaxKind::safe);
  rules["_log_softmax"] = rules["_log_softmax_backward_data"] = softmax(SoftmaxKind::logarithm);
  add_indexed_rules(rules);
  rules["_scaled_dot_product_flash_attention_for_cpu"] = lower_attention;
  rules["_scaled_dot_product_flash_attention_for_cpu_backward"] = lower_attention;
}

}  // namespace firesteel::detail::cpu
