#include "firesteel/optim/clip.h"

#include <ATen/ATen.h>

#include "firesteel/core/error.h"
#include "firesteel/optim/gradients.h"

namespace firesteel {
namespace {

void require_above_zero(std::string_view where, std::string_view name, double value) {
  if (!(value > 0)) detail::fail(where, "expected ", name, " above 0, got ", value);
}

at::Tensor total_norm(const std::vector<std::vector<at::Tensor>>& lists, double norm_type) {
  if (lists.empty()) return at::zeros({});
  const at::Device device = lists[0][0].device();
  std::vector<at::Tensor> norms;
  for (const auto& list : lists) {
    const auto wide =
        at::isReducedFloatingType(list[0].scalar_type()) ? std::optional(at::kFloat) : std::nullopt;
    for (const at::Tensor& norm : at::_foreach_norm(list, norm_type, wide)) {
      norms.push_back(norm.to(device));
    }
  }
  return at::linalg_vector_norm(at::stack(norms), norm_type);
}

}  // namespace

at::Tensor grad_norm(at::TensorList parameters, double norm_type) {
  require_above_zero("grad_norm", "a norm_type", norm_type);
  const at::NoGradGuard no_grad;
  return total_norm(detail::gradient_lists(parameters), norm_type);
}

at::Tensor clip_grad_norm(at::TensorList parameters, double max_norm, double norm_type) {
  require_above_zero("clip_grad_norm", "a max_norm", max_norm);
  require_above_zero("clip_grad_norm", "a norm_type", norm_type);
  const at::NoGradGuard no_grad;
  const auto lists = detail::gradient_lists(parameters);
  at::Tensor norm = total_norm(lists, norm_type);
  const at::Tensor factor = (norm + 1e-6).reciprocal().mul(max_norm).clamp_max(1.0);
  for (const auto& list : lists) at::_foreach_mul_(list, factor.to(list[0].device()));
  return norm;
}

void clip_grad_value(at::TensorList parameters, double max_value) {
  require_above_zero("clip_grad_value", "a max_value", max_value);
  const at::NoGradGuard no_grad;
  for (auto& list : detail::gradient_lists(parameters)) {
    for (at::Tensor& gradient : list) {
      if (gradient.is_complex()) gradient = at::view_as_real(gradient);
    }
    at::_foreach_clamp_min_(list, -max_value);
    at::_foreach_clamp_max_(list, max_value);
  }
}

}  // namespace firesteel
