#include "firesteel/metrics/common.h"

#include <c10/util/Type.h>

#include "firesteel/metrics/node.h"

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

void too_few_samples(int64_t wanted, int64_t got) {
  throw UnnamedEmptyError(wanted == 1
                              ? "expected at least one sample, got none"
                              : concat("expected at least ", wanted, " samples, got ", got));
}

MetricDefinition maskable(std::string name, Update update, Compute compute) {
  return {.name = std::move(name),
          .update = std::move(update),
          .compute = std::move(compute),
          .takes_mask = true};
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
  const at::Tensor& masked = input.y_pred.defined() ? input.y_pred : input.value;
  if (masked.defined()) mask = mask.to(masked.device());
  while (mask.dim() < std::ssize(shape)) mask = mask.unsqueeze(-1);
  return mask.expand(shape);
}

at::Tensor both(const at::Tensor& a, const at::Tensor& b) {
  if (!a.defined()) return b;
  return b.defined() ? a.logical_and(b) : a;
}

void add_terms(MetricState& state, const at::Tensor& terms, const at::Tensor& keep) {
  const auto type = terms.is_floating_point() ? at::kDouble : at::kLong;
  state.add("sum", zero_unless(keep, terms).sum(type));
  if (keep.defined()) {
    state.add("count", keep.sum());
  } else {
    state.add("count", terms.numel());
  }
}

void add_masked(MetricState& state, const MetricInput& input, const at::Tensor& terms) {
  add_terms(state, terms, mask_of(input, terms.sizes()));
}

at::Tensor nonzero_count(const MetricState& state, std::string_view name) {
  const at::Tensor count = state.at(name).to(at::kDouble);
  if (count.is_cpu() && count.item<double>() == 0) too_few_samples();
  return count;
}

at::Tensor mean_of_terms(const MetricState& state) {
  return state.at("sum").to(at::kDouble) / nonzero_count(state);
}

at::Tensor ratio_or_zero(const at::Tensor& a, const at::Tensor& b) {
  const at::Tensor ratio = a.to(at::kDouble) / b.to(at::kDouble);
  return at::where(b == 0, at::zeros_like(ratio), ratio);
}

at::Tensor zero_unless(const at::Tensor& keep, const at::Tensor& terms) {
  return keep.defined() ? at::where(keep, terms, at::zeros_like(terms)) : terms;
}

at::Tensor as_rows(const at::Tensor& tensor) {
  if (tensor.dim() == 0) expected("a batch of shape [N, ...], got a single number");
  return tensor.dim() == 1 ? tensor.unsqueeze(1) : tensor.flatten(1);
}

at::Tensor expectation(const at::Tensor& probabilities, const at::Tensor& factor,
                       int64_t dimension) {
  return zero_unless(probabilities != 0, probabilities * factor).sum(dimension);
}

void add_distributions(MetricState& state, const MetricInput& input,
                       const at::Tensor& probabilities) {
  const at::Tensor entropies = -expectation(probabilities, probabilities.log(), 1);
  const at::Tensor keep = mask_of(input, entropies.sizes());
  const at::Tensor kept =
      keep.defined() ? zero_unless(keep.unsqueeze(1), probabilities) : probabilities;
  state.add("probabilities",
            kept.transpose(0, 1).flatten(1).sum(1, /*keepdim=*/false, at::kDouble));
  add_terms(state, entropies, keep);
}

at::Tensor mutual_information(const MetricState& state) {
  const at::Tensor mean = state.at("probabilities") / nonzero_count(state);
  return (-expectation(mean, mean.log(), 0) - mean_of_terms(state)).clamp_min(0);
}

Moments moments_of_several(const MetricState& state, std::string_view name) {
  Moments moments = state.moments(name);
  if (moments.count.is_cpu() && moments.count.item<double>() < 2)
    too_few_samples(2, moments.count.item<int64_t>());
  return moments;
}

void store_samples(MetricState& state, const Samples& batch, const at::Tensor& keep) {
  MetricStateAccess::require_rows_as_before(state, "y", batch.y);
  state.append("y_pred", batch.y_pred);
  state.append("y", batch.y);
  state.append("keep", keep.defined() ? keep : at::ones({batch.y.size(0)}, at::kBool));
}

Samples stored_samples(const MetricState& state) {
  const at::Tensor keep = state.at("keep");
  Samples samples{state.at("y_pred").index({keep}), state.at("y").index({keep})};
  if (samples.y.size(0) == 0) too_few_samples();
  return samples;
}

}  // namespace firesteel::detail
