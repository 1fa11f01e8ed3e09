#include "firesteel/optim/wide_weights.h"

#include <ATen/ATen.h>
#include <c10/util/ScopeExit.h>
#include <torch/optim/adagrad.h>
#include <torch/optim/adam.h>
#include <torch/optim/adamw.h>
#include <torch/optim/rmsprop.h>
#include <torch/optim/sgd.h>

#include "firesteel/devices/backend.h"
#include "firesteel/optim/ties.h"

namespace firesteel::detail {
namespace {

namespace optim = torch::optim;

const std::type_info& type_of_options(const optim::Optimizer& optimizer) {
  const optim::OptimizerOptions& defaults = optimizer.defaults();
  return typeid(defaults);
}

bool needs_widening(const at::Tensor& parameter) {
  return (parameter.is_complex() || at::isReducedFloatingType(parameter.scalar_type())) &&
         parameter.grad().defined();
}

at::Tensor widened_gradient(const at::Tensor& gradient) {
  if (!gradient.is_complex()) return gradient.to(at::kFloat);
  return at::view_as_real(gradient.is_sparse() ? gradient.coalesce() : gradient.resolve_conj());
}

// An optimizer of the user's may know complex numbers, or step a buffer that its weights are views
// of.
bool has_plain_narrow_weights(const optim::Optimizer& optimizer) {
  bool any = false;
  for (const auto& group : optimizer.param_groups()) {
    for (const at::Tensor& parameter : group.params()) {
      if (!needs_widening(parameter)) continue;
      if (parameter.is_complex() || !parameter.has_storage() ||
          parameter.storage().nbytes() > parameter.nbytes())
        return false;
      any = true;
    }
  }
  return any;
}

// LibTorch's Adagrad makes its state only in its constructor, in the type of each parameter.
void complete_adagrad_state(optim::Optimizer& optimizer) {
  for (const auto& group : optimizer.param_groups()) {
    const auto* options = dynamic_cast<const optim::AdagradOptions*>(&group.options());
    for (const at::Tensor& parameter :
         options != nullptr ? at::TensorList(group.params()) : at::TensorList()) {
      if (!parameter.grad().defined()) continue;
      auto& held = optimizer.state()[parameter.unsafeGetTensorImpl()];
      if (!held) held = std::make_unique<optim::AdagradParamState>();
      at::Tensor& sum = static_cast<optim::AdagradParamState&>(*held).sum();
      if (!sum.defined() || sum.is_complex()) {
        sum = at::full_like(parameter, options->initial_accumulator_value());
      } else if (sum.dtype() != parameter.dtype()) {
        sum = sum.to(parameter.dtype());
      }
    }
  }
}

}  // namespace

bool WideWeights::untie(optim::Optimizer& optimizer) {
  drop_repeats(optimizer);
  return true;
}

at::Tensor WideWeights::widened(const at::Tensor& parameter) {
  const at::Tensor values = parameter.variable_data();
  if (values.is_complex()) return at::view_as_real(values);
  at::Tensor& copy = copies_[parameter.unsafeGetTensorImpl()];
  if (!copy.defined() || copy.sizes() != values.sizes()) return copy = values.to(at::kFloat);
  // Where someone else has changed the weight since the last step, as by loading, the weight holds.
  const at::Tensor earlier = copy.to(values.device());
  // A compiled step gives the old copy's memory to the new one only if it is the same tensor.
  if (!earlier.is_same(copy) || !backend_of(values.device()).is_lazy())
    copy = at::empty_like(values, at::kFloat);
  return copy.copy_(
      at::where(earlier.to(values.dtype()) == values, earlier, values.to(at::kFloat)));
}

void WideWeights::step_widened(optim::Optimizer& optimizer, c10::function_ref<void()> step) {
  struct Narrow {
    at::Tensor parameter;
    at::Tensor values;
    at::Tensor gradient;
  };
  drop_repeats(optimizer);
  const at::NoGradGuard no_grad;
  std::vector<Narrow> changed;
  const auto restore = c10::make_scope_exit([&] {
    for (const auto& [parameter, values, gradient] : changed) {
      parameter.set_data(values);
      parameter.mutable_grad() = gradient;
    }
  });
  for (const auto& group : optimizer.param_groups()) {
    for (const at::Tensor& parameter : group.params()) {
      if (!needs_widening(parameter)) continue;
      changed.push_back({parameter, parameter.variable_data(), parameter.grad()});
      parameter.set_data(widened(parameter));
      parameter.mutable_grad() = widened_gradient(changed.back().gradient);
    }
  }
  if (type_of_options(optimizer) == typeid(optim::AdagradOptions))
    complete_adagrad_state(optimizer);
  step();
  for (const Narrow& narrow : changed) {
    if (!narrow.values.is_complex()) narrow.values.copy_(narrow.parameter);
  }
}

void WideWeights::step_any(optim::Optimizer& optimizer) {
  const auto is_stock = [&type = type_of_options(optimizer)] {
    return type == typeid(optim::SGDOptions) || type == typeid(optim::AdamOptions) ||
           type == typeid(optim::AdamWOptions) || type == typeid(optim::AdagradOptions) ||
           type == typeid(optim::RMSpropOptions);
  };
  if (dynamic_cast<WideWeights*>(&optimizer) != nullptr) {
    optimizer.step();
  } else if (is_stock() || has_plain_narrow_weights(optimizer)) {
    step_widened(optimizer, [&] { optimizer.step(); });
  } else {
    drop_repeats(optimizer);
    optimizer.step();
  }
}

at::Tensor WideWeights::float32_copy(const at::Tensor& parameter) const {
  const auto found = copies_.find(parameter.unsafeGetTensorImpl());
  return found == copies_.end() || found->second.sizes() != parameter.sizes() ? at::Tensor()
                                                                              : found->second;
}

void WideWeights::set_float32_copy(const at::Tensor& parameter, const at::Tensor& values) {
  copies_.erase(parameter.unsafeGetTensorImpl());
  if (!values.defined() || !at::isReducedFloatingType(parameter.scalar_type())) return;
  const at::NoGradGuard no_grad;
  copies_[parameter.unsafeGetTensorImpl()] = at::empty_like(parameter, at::kFloat).copy_(values);
}

}  // namespace firesteel::detail
