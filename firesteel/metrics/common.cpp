#include "firesteel/metrics/common.h"

#include <c10/util/Type.h>

namespace firesteel::detail {

at::Tensor host_scalar(double value) {
  at::Tensor tensor = at::empty({}, at::kDouble);
  *tensor.mutable_data_ptr<double>() = value;
  return tensor;
}

void AnyRef::refuse(const std::type_info& wanted) const {
  expected("an output of type ", c10::demangle(wanted.name()), ", got ",
           type_ != nullptr ? c10::demangle(type_->name()) : "bare tensors",
           "; convert it in with_transform");
}

at::Tensor widen(const at::Tensor& tensor) {
  if (tensor.is_complex()) expected("real numbers, got ", tensor.scalar_type());
  if (!tensor.is_floating_point()) return tensor.to(at::kDouble);
  return tensor.element_size() < 4 ? tensor.to(at::kFloat) : tensor;
}

at::Tensor real_tensor(const Value& value) {
  if (value.kind() == Value::Kind::tensor) return value.as<at::Tensor>().to(at::kDouble);
  if (!value.is_number()) expected("a number or a tensor, got ", value);
  return host_scalar(value.as<double>());
}

const at::Tensor& require_prediction(const MetricInput& input) {
  if (input.y_pred.defined()) return input.y_pred;
  if (!input.value.defined()) {
    expected("an output that is a tensor or has y_pred; pick it with with_transform");
  }
  return input.value;
}

const at::Tensor& require_value(const MetricInput& input) {
  if (!input.value.defined()) {
    expected("an output that is a number or a tensor, or has a loss; pick one with with_transform");
  }
  return input.value;
}

void require_pair(const MetricInput& input) {
  if (!input.y_pred.defined() || !input.y.defined()) {
    expected("an output with y_pred and y, got no ", input.y_pred.defined() ? "y" : "y_pred",
             "; pick them with with_transform");
  }
  if (input.y_pred.device() != input.y.device()) {
    expected("y_pred and y on one device, got ", input.y_pred.device(), " and ", input.y.device());
  }
}

void require_same_shape(const MetricInput& input) {
  require_pair(input);
  if (input.y_pred.sizes() != input.y.sizes()) {
    expected("y_pred and y of one shape, got ", input.y_pred.sizes(), " and ", input.y.sizes());
  }
}

at::Tensor mask_of(const MetricInput& input, at::IntArrayRef shape) {
  if (!input.mask.defined()) return {};
  const auto given = input.mask.sizes();
  if (given.size() > shape.size() || given != shape.slice(0, given.size())) {
    expected("a mask of shape ", shape, " or of its first dimensions, got ", given);
  }
  at::Tensor mask = input.mask.to(at::kBool);
  if (input.y_pred.defined()) mask = mask.to(input.y_pred.device());
  while (mask.dim() < std::ssize(shape)) mask = mask.unsqueeze(-1);
  return mask.expand(shape);
}

at::Tensor both(const at::Tensor& a, const at::Tensor& b) {
  if (!a.defined()) return b;
  return b.defined() ? a.logical_and(b) : a;
}

void add_terms(MetricState& state, const at::Tensor& terms, const at::Tensor& keep) {
  const auto type = terms.is_floating_point() ? at::kDouble : at::kLong;
  if (keep.defined()) {
    state.add("sum", at::where(keep, terms, at::zeros_like(terms)).sum(type));
    state.add("count", keep.sum());
  } else {
    state.add("sum", terms.sum(type));
    state.add("count", terms.numel());
  }
}

at::Tensor nonzero_count(const MetricState& state, std::string_view name) {
  const at::Tensor count = state.at(name).to(at::kDouble);
  if (count.is_cpu() && count.item<double>() == 0) expected("at least one sample, got none");
  return count;
}

at::Tensor mean_of_terms(const MetricState& state) {
  return state.at("sum").to(at::kDouble) / nonzero_count(state);
}

at::Tensor ratio_or_zero(const at::Tensor& a, const at::Tensor& b) {
  const at::Tensor ratio = a.to(at::kDouble) / b.to(at::kDouble);
  return at::where(b == 0, at::zeros_like(ratio), ratio);
}

}  // namespace firesteel::detail
