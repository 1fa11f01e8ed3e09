#include "firesteel/parallel/ranks/sync_batch_norm.h"

#include <ATen/ATen.h>
#include <ATen/ops/batch_norm_native.h>
#include <torch/csrc/autograd/custom_function.h>
#include <torch/library.h>

#include "firesteel/core/error.h"
#include "firesteel/core/step_boundary.h"
#include "firesteel/distributed/batch_weight.h"
#include "firesteel/distributed/ranks.h"
#include "firesteel/distributed/step_context.h"
#include "firesteel/distributed/world.h"
#include "firesteel/parallel/ranks/weak_tensor.h"

namespace firesteel::detail {
namespace {

using torch::autograd::AutogradContext;
using OptionalTensor = std::optional<at::Tensor>;

TensorSet& marked_tensors() {
  static TensorSet tensors;
  return tensors;
}

bool is_marked(const OptionalTensor& tensor) {
  return tensor && marked_tensors().contains(*tensor);
}

at::Tensor summed_over_ranks(const at::Tensor& own, std::string_view pass) {
  const ActivityScope by_design(ActivityScope::other);
  Channel& channel = *World::get().channel();
  const std::string what = concat("the ", pass, " pass of a batch norm ", own.sizes());
  const at::Tensor sum = own.to(Channel::carrier_of(own.device())).contiguous();
  channel.agree(what);
  channel.wait(channel.start_all_reduce(sum, c10d::ReduceOp::SUM, what));
  return sum.to(own.device());
}

/// The input as `[samples, channels, rest]`, in at least float32.
at::Tensor by_channel(const at::Tensor& input) {
  return input
      .reshape({input.size(0), input.size(1), c10::multiply_integers(input.sizes().slice(2))})
      .to(at::promote_types(input.scalar_type(), at::kFloat));
}

struct BatchStatistics {
  at::Tensor count;  ///< All three are `[channels]`.
  at::Tensor mean;
  at::Tensor variance;
};

// The sums are in float64, in which the variance of float32 data survives the subtraction.
BatchStatistics statistics_of_all_ranks(const at::Tensor& x) {
  const int64_t count = distributed::batch_weight() > 0 ? x.size(0) * x.size(2) : 0;
  at::Tensor own = at::zeros({3, x.size(1)}, x.options().dtype(at::kDouble));
  if (count > 0) {
    const auto [variance, mean] = at::var_mean(x, at::IntArrayRef{0, 2}, /*unbiased=*/false);
    const at::Tensor wide = mean.to(at::kDouble);
    own = at::stack({at::ones_like(wide), wide, variance + wide.square()}) * count;
  }
  const at::Tensor sums = summed_over_ranks(own, "forward");
  const at::Tensor mean = sums[1] / sums[0];
  return {sums[0].to(x.dtype()), mean.to(x.dtype()),
          (sums[2] / sums[0] - mean.square()).clamp_min(0).to(x.dtype())};
}

/// `(x - mean) * inverse_deviation`, where both depend on the `x` of every rank.
struct NormalizeOverRanks : torch::autograd::Function<NormalizeOverRanks> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& x, const at::Tensor& mean,
                            const at::Tensor& inverse_deviation, const at::Tensor& count) {
    at::Tensor normalized = (x - mean) * inverse_deviation;
    context->save_for_backward({normalized, inverse_deviation, count});
    context->saved_data["awaited"] = awaited_backward_token();
    return normalized;
  }

  static torch::autograd::variable_list backward(AutogradContext* context,
                                                 const torch::autograd::variable_list& gradients) {
    if (at::GradMode::is_enabled()) fail("Synchronized batch norm", "it has no second derivative");
    const auto saved = context->get_saved_variables();
    const auto& [normalized, inverse_deviation, count] = std::tie(saved[0], saved[1], saved[2]);
    context->saved_data.clear();
    const StepContext& step = StepContext::current();
    const at::Tensor gradient =
        step.has_empty_loss ? gradients[0].nan_to_num(0, 0, 0) : gradients[0];
    const double unit = step.gradient_unit < 0 ? step.batch_weight : step.gradient_unit;
    const at::Tensor own = at::stack({gradient.sum(at::IntArrayRef{0, 2}, true)[0],
                                      (gradient * normalized).sum(at::IntArrayRef{0, 2}, true)[0]});
    const at::Tensor sums =
        summed_over_ranks(unit > 0 ? own * unit : at::zeros_like(own), "backward");
    const at::Tensor means = sums / (count * (unit > 0 ? unit : 1));
    return {(gradient - means[0] - normalized * means[1]) * inverse_deviation, {}, {}, {}};
  }
};

bool is_given(const OptionalTensor& tensor) { return tensor && tensor->defined(); }

at::Tensor batch_norm_over_ranks(const at::Tensor& input, const OptionalTensor& weight,
                                 const OptionalTensor& bias, const OptionalTensor& running_mean,
                                 const OptionalTensor& running_variance, bool training,
                                 double momentum, double epsilon, bool use_cudnn) {
  if (!training || !has_peers() || !(is_marked(weight) || is_marked(running_mean))) {
    return at::native::batch_norm(input, weight, bias, running_mean, running_variance, training,
                                  momentum, epsilon, use_cudnn);
  }
  ++StepContext::awaited_backward()->layers_run;
  const at::Tensor x = by_channel(input);
  const auto [count, mean, variance] = statistics_of_all_ranks(x.detach());
  if (is_given(running_mean) && is_given(running_variance)) {
    const at::NoGradGuard no_grad;
    const at::Tensor unbiased = variance * count / (count - 1).clamp_min(1);
    running_mean->mul_(1 - momentum).add_(mean, momentum);
    running_variance->mul_(1 - momentum).add_(unbiased, momentum);
  }
  at::Tensor y = NormalizeOverRanks::apply(
      x, mean.unsqueeze(1), (variance + epsilon).rsqrt().unsqueeze(1), count.unsqueeze(1));
  // A copy in any case, since a layer after this one may write to its input.
  y = is_given(weight) ? y * weight->unsqueeze(1) : y.clone();
  if (is_given(bias)) y = y + bias->unsqueeze(1);
  return y.view(input.sizes()).to(input.scalar_type()).contiguous(input.suggest_memory_format());
}

void replace_batch_norm() {
  static const auto library = [] {
    auto made = std::make_unique<torch::Library>(torch::Library::IMPL, "aten", std::nullopt,
                                                 __FILE__, __LINE__);
    for (const auto key : {c10::DispatchKey::AutogradCPU, c10::DispatchKey::AutogradCUDA,
                           c10::DispatchKey::AutogradXLA}) {
      made->impl("batch_norm", torch::dispatch(key, TORCH_FN(batch_norm_over_ranks)));
    }
    return made;
  }();
}

}  // namespace

void synchronize_batch_norm_of(const at::Tensor& tensor) {
  replace_batch_norm();
  marked_tensors().insert(tensor);
}

bool is_synchronized(const at::Tensor& tensor) { return marked_tensors().contains(tensor); }

bool is_any_synchronized() { return !marked_tensors().empty(); }

bool backward_talks_to_ranks() { return StepContext::awaited_backward().use_count() > 1; }

int64_t synchronized_layers_run() { return StepContext::awaited_backward()->layers_run; }

c10::IValue awaited_backward_token() {
  return c10::IValue::make_capsule(StepContext::awaited_backward());
}

}  // namespace firesteel::detail
