#include <ATen/core/Reduction.h>

#include <algorithm>

#include "firesteel/backends/cpu/replay/lowering.h"
#include "firesteel/backends/cpu/sequence/attention_task.h"
#include "firesteel/backends/cpu/sequence/indexed.h"

namespace firesteel::detail::cpu {
namespace {

bool are_indices(const at::Tensor& tensor) {
  return tensor.scalar_type() == at::kLong && tensor.is_contiguous();
}

Rule softmax(bool logarithm) {
  return [=](Lowering& lowering, const Call& call) {
    const at::Tensor gradient = call.tensor("grad_output");
    const at::Tensor in = call.tensor(gradient.defined() ? "output" : "self");
    if (!are_laid_out({in, gradient, call.results[0]}) || in.dim() == 0 ||
        c10::maybe_wrap_dim(call["dim"].toInt(), in.dim()) != in.dim() - 1) {
      return false;
    }
    auto& task = lowering.launch(lowering.kernels().sequence->softmax,
                                 {in.numel() / in.size(-1), in.size(-1), logarithm});
    lowering.write(task.out, call.results[0]);
    lowering.read(task.in, in);
    lowering.read(task.gradient, gradient);
    lowering.allow_in_place();
    return true;
  };
}

bool lower_nll_loss(Lowering& lowering, const Call& call) {
  const at::Tensor in = call.tensor("self");
  const at::Tensor gradient = call.tensor("grad_output");
  const int64_t reduction = call["reduction"].toInt();
  if (in.dim() != 2 || !are_laid_out({in, call.results[0]}) || call.tensor("weight").defined() ||
      !are_indices(call.tensor("target")) || reduction == at::Reduction::None) {
    return false;
  }
  auto& task = lowering.launch(
      gradient.defined() ? likelihood_backward : likelihood,
      {in.size(0), in.size(1), call["ignore_index"].toInt(), reduction == at::Reduction::Mean});
  lowering.write(task.out, call.results[0]);
  lowering.read(task.targets, call.tensor("target"));
  if (gradient.defined()) {
    lowering.read(task.in, gradient);
    lowering.read(task.count, call.tensor("total_weight"));
  } else {
    lowering.read(task.in, in);
    lowering.write(task.count, call.results[1]);
  }
  return true;
}

bool lower_embedding(Lowering& lowering, const Call& call) {
  constexpr int64_t kMostOnOneThread = 1 << 20;
  const bool backward = call.tensor("grad_output").defined();
  const at::Tensor in = call.tensor(backward ? "grad_output" : "weight");
  const at::Tensor& result = call.results[0];
  const at::Tensor& table = backward ? result : in;
  const at::Tensor indices = call.tensor("indices");
  if (!are_laid_out({in, result}) || !are_indices(indices) || result.numel() > kMostOnOneThread ||
      call["scale_grad_by_freq"].toBool()) {
    return false;
  }
  auto& task =
      lowering.launch(backward ? embed_backward : embed,
                      {indices.numel(), table.size(0), table.size(1), call["padding_idx"].toInt()});
  lowering.write(task.out, result);
  lowering.read(task.in, in);
  lowering.read(task.indices, indices);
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
  rules["_softmax"] = rules["_softmax_backward_data"] = softmax(false);
  rules["_log_softmax"] = rules["_log_softmax_backward_data"] = softmax(true);
  rules["nll_loss_forward"] = rules["nll_loss_backward"] = lower_nll_loss;
  rules["embedding"] = rules["embedding_dense_backward"] = lower_embedding;
  rules["_scaled_dot_product_flash_attention_for_cpu"] = lower_attention;
  rules["_scaled_dot_product_flash_attention_for_cpu_backward"] = lower_attention;
}

}  // namespace firesteel::detail::cpu
