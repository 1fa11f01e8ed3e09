// With dropout, LibTorch's attention on the CPU keeps three floats for each pair of a query and a
// key. This keeps one bit, and drops the same pairs.

#include <ATen/ATen.h>
#include <ATen/ops/scaled_dot_product_attention_native.h>
#include <torch/csrc/autograd/custom_function.h>

#include <limits>

#include "firesteel/backends/cpu/sequence/attention_task.h"
#include "firesteel/backends/cpu/sequence/own_operator.h"
#include "firesteel/backends/cpu/sequence/random_numbers.h"

namespace firesteel::detail::cpu {
namespace {

using ThreeTensors = std::tuple<at::Tensor, at::Tensor, at::Tensor>;

constexpr double kHidden = -std::numeric_limits<double>::infinity();

/// `statistics` holds the task's `log_sum` and `share`.
Attention dropout_task(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                       const at::Tensor& mask, double dropout, bool causal, double scale,
                       const ThreeTensors& results) {
  const auto& [out, statistics, kept] = results;
  Attention task = attention_for(query, key, mask, scale, causal);
  point_at_inputs(task, query, key, value, mask);
  task.out = heads_of(out);
  task.log_sum = task.share = heads_of(statistics);
  ++task.share.data;
  task.kept = kept.const_data_ptr<uint8_t>();
  task.kept_factor = 1 / static_cast<float>(1 - dropout);
  return task;
}

ThreeTensors attend_kernel(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                           const MaybeTensor& mask, double dropout, bool causal, double scale) {
  const int64_t rows = query.numel() / query.size(3);
  ThreeTensors results{at::empty(query.sizes(), at::kFloat),
                       at::empty({query.size(0), query.size(1), query.size(2), 2}, at::kFloat),
                       draw_mask_bits(rows * key.size(2), 1 - dropout)};
  kernels()->sequence->attend(dropout_task(query, key, value, mask.value_or(at::Tensor()), dropout,
                                           causal, scale, results));
  return results;
}

ThreeTensors attend_backward_kernel(const at::Tensor& gradient, const at::Tensor& query,
                                    const at::Tensor& key, const at::Tensor& value,
                                    const MaybeTensor& mask, double dropout, bool causal,
                                    double scale, const at::Tensor& out,
                                    const at::Tensor& statistics, const at::Tensor& kept) {
  return attention_gradients(dropout_task(query, key, value, mask.value_or(at::Tensor()), dropout,
                                          causal, scale, {out, statistics, kept}),
                             gradient);
}

/// The same result from LibTorch's operators. `heads` are the query, the key and the value.
at::Tensor attend_in_parts(at::TensorList heads, const at::Tensor& mask, double dropout,
                           bool causal, double scale, const at::Tensor& kept) {
  const int64_t group = heads[0].size(1) / heads[1].size(1);
  at::Tensor scores = (heads[0] * scale).matmul(heads[1].repeat_interleave(group, 1).mT());
  if (mask.defined()) scores = scores + mask;
  if (causal) scores = scores + at::full(scores.sizes().slice(2), kHidden, at::kFloat).triu(1);
  const at::Tensor bits = kept.unsqueeze(1).bitwise_right_shift(at::arange(8, at::kByte)) & 1;
  const at::Tensor weights =
      at::_safe_softmax(scores, -1) * bits.flatten().narrow(0, 0, scores.numel()).view_as(scores);
  return (weights / (1 - dropout)).matmul(heads[2].repeat_interleave(group, 1));
}

struct AttentionWithDropout : torch::autograd::Function<AttentionWithDropout> {
  static at::Tensor forward(torch::autograd::AutogradContext* context, const at::Tensor& query,
                            const at::Tensor& key, const at::Tensor& value, const MaybeTensor& mask,
                            double dropout, bool causal, double scale) {
    static const auto attend = own_operator<attend_kernel>("firesteel::attend");
    const auto [out, statistics, kept] =
        attend.call(query, key, value, mask, dropout, causal, scale);
    context->save_for_backward(
        {query, key, value, mask.value_or(at::Tensor()), out, statistics, kept});
    context->saved_data["options"] = std::tuple(dropout, causal, scale);
    return out.clone();  // The caller may change it in place, as it may LibTorch's.
  }

  static std::vector<at::Tensor> backward(torch::autograd::AutogradContext* context,
                                          const std::vector<at::Tensor>& out_gradients) {
    static const auto attend_backward =
        own_operator<attend_backward_kernel>("firesteel::attend_backward");
    const std::vector<at::Tensor> saved = context->get_saved_variables();
    const auto [dropout, causal, scale] =
        context->saved_data["options"].to<std::tuple<double, bool, double>>();
    std::vector<at::Tensor> gradients(3);
    if (at::GradMode::is_enabled()) {
      gradients = differentiable_gradients(
          {saved[0], saved[1], saved[2]}, out_gradients, [&](const std::vector<at::Tensor>& heads) {
            return std::vector{attend_in_parts(heads, saved[3], dropout, causal, scale, saved[6])};
          });
    } else {
      std::tie(gradients[0], gradients[1], gradients[2]) =
          attend_backward.call(out_gradients[0], saved[0], saved[1], saved[2], if_defined(saved[3]),
                               dropout, causal, scale, saved[4], saved[5], saved[6]);
    }
    gradients.resize(7);  // One for each argument.
    return gradients;
  }
};

MaybeTensor try_dropout_attention(const at::Tensor& query, const at::Tensor& key,
                                  const at::Tensor& value, const MaybeTensor& given_mask,
                                  double dropout, bool causal, std::optional<double> scale,
                                  bool grouped) {
  at::Tensor mask = given_mask.value_or(at::Tensor());
  if (!(dropout > 0 && dropout < 1) || !is_ordinary(query) || !is_ordinary(key) ||
      !is_ordinary(value) ||
      (mask.defined() && (!is_ordinary(mask) || causal || mask.requires_grad() ||
                          (mask.scalar_type() != at::kBool && !is_plain_float(mask)))) ||
      !are_attention_sizes(query, key, value, mask) || (!grouped && key.size(1) != query.size(1)) ||
      !can_draw_masks()) {
    return std::nullopt;
  }
  if (mask.defined() && mask.scalar_type() == at::kBool) {
    mask =
        at::where(mask, at::scalar_tensor(0, at::kFloat), at::scalar_tensor(kHidden, at::kFloat));
  }
  const auto by_rows = [](const at::Tensor& it) {
    return has_contiguous_rows(it) ? it : it.contiguous();
  };
  return AttentionWithDropout::apply(by_rows(query), by_rows(key), by_rows(value), if_defined(mask),
                                     dropout, causal, scale.value_or(1 / std::sqrt(query.size(3))));
}

TORCH_LIBRARY_FRAGMENT(firesteel, library) {
  define_operator<attend_kernel>(
      library, "attend",
      "(Tensor query, Tensor key, Tensor value, Tensor? mask, float dropout, bool causal, "
      "float scale) -> (Tensor out, Tensor statistics, Tensor kept)",
      {at::Tag::nondeterministic_seeded});
  define_operator<attend_backward_kernel>(
      library, "attend_backward",
      "(Tensor gradient, Tensor query, Tensor key, Tensor value, Tensor? mask, float dropout, "
      "bool causal, float scale, Tensor out, Tensor statistics, Tensor kept) -> "
      "(Tensor, Tensor, Tensor)");
}

TORCH_LIBRARY_FRAGMENT(aten, library) {
  ReplacedLayer<at::_ops::scaled_dot_product_attention, try_dropout_attention,
                at::native::scaled_dot_product_attention>::add_to(library);
}

}  // namespace
}  // namespace firesteel::detail::cpu
