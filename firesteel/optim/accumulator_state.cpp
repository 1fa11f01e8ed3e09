// How a GradientAccumulator saves and restores its open window.

#include <ATen/ATen.h>

#include <algorithm>
#include <unordered_map>

#include "firesteel/core/error.h"
#include "firesteel/optim/accumulator.h"
#include "firesteel/optim/open_window.h"

namespace firesteel {
namespace {

// `sum + gradient * factor`, for gradients in their saved form. `sum` may be null.
Value plus_scaled(const Value& sum, const Value& gradient, double factor) {
  if (gradient.kind() != Value::Kind::dict) {
    const at::Tensor scaled = gradient.as<at::Tensor>() * factor;
    return sum.is_null() ? scaled : sum.as<at::Tensor>() + scaled;
  }
  at::Tensor indices = gradient.as<Dict>().get<at::Tensor>("indices");
  at::Tensor values = gradient.as<Dict>().get<at::Tensor>("values") * factor;
  if (!sum.is_null()) {
    indices = at::cat({sum.as<Dict>().get<at::Tensor>("indices"), indices}, 1);
    values = at::cat({sum.as<Dict>().get<at::Tensor>("values"), values});
  }
  return Dict{{"indices", indices}, {"values", values}};
}

}  // namespace

std::vector<std::pair<std::string, at::Tensor>> GradientAccumulator::named() const {
  std::unordered_map<const void*, const std::string*> names;
  for (const auto& item : options_.named_parameters) {
    names.emplace(item.value().unsafeGetTensorImpl(), &item.key());
  }
  std::vector<std::pair<std::string, at::Tensor>> named;
  for (const at::Tensor& parameter : parameters_of(*optimizer_)) {
    const auto found = names.find(parameter.unsafeGetTensorImpl());
    named.emplace_back(found == names.end() ? detail::concat('#', named.size()) : *found->second,
                       parameter);
  }
  return named;
}

Dict GradientAccumulator::state_dict() const {
  Dict state{{"steps", options_.steps}, {"pending", pending_}};
  if (pending_ == 0) return state;
  Dict gradients;
  for (const auto& [name, parameter] : named()) {
    const at::Tensor& gradient = parameter.grad();
    if (!gradient.defined()) continue;
    // A sparse gradient is saved as it is, not coalesced, so that later sums round the same way.
    gradients[name] =
        gradient.is_sparse()
            ? Value(Dict{{"indices", gradient._indices()}, {"values", gradient._values()}})
            : Value(gradient);
  }
  state["largest_count"] = read(largest_);
  state["total_count"] = read(total_);
  state["sum"] = is_sum_;
  state["gradients"] = std::move(gradients);
  return state;
}

void GradientAccumulator::load_state_dict(const Dict& state) {
  constexpr std::string_view where = "GradientAccumulator::load_state_dict";
  const auto pending = state.get<int64_t>("pending");
  if (pending == 0) return discard();
  if (const auto steps = state.get<int64_t>("steps"); steps != options_.steps || pending > steps) {
    detail::fail(where, "the saved window is at batch ", pending, " of ", steps,
                 " accumulation steps, and this run has ", options_.steps);
  }
  const auto largest = state.get<double>("largest_count");
  const auto total = state.get<double>("total_count");
  const Dict& saved = state.get<Dict>("gradients");
  const auto parameters = named();
  std::vector<at::Tensor> gradients;
  size_t found = 0;
  for (const auto& [name, parameter] : parameters) {
    at::Tensor& gradient = gradients.emplace_back();
    const Value* value = saved.find(name);
    if (value == nullptr) continue;
    ++found;
    if (value->kind() == Value::Kind::dict) {
      const Dict& parts = value->as<Dict>();
      const auto& indices = parts.get<at::Tensor>("indices");
      const auto& values = parts.get<at::Tensor>("values");
      at::_validate_sparse_coo_tensor_args(indices, values, parameter.sizes());
      gradient = at::sparse_coo_tensor(indices.clone(), values.clone(), parameter.sizes())
                     .to(parameter.device());
    } else if (const auto& dense = value->as<at::Tensor>(name);
               dense.sizes() == parameter.sizes()) {
      gradient = at::empty_like(parameter).copy_(dense);
    } else {
      detail::fail(where, "expected a gradient of shape ", parameter.sizes(), " for '", name,
                   "', got ", dense.sizes());
    }
  }
  if (found != saved.size()) {
    detail::fail(where, saved.size() - found, " of the saved gradients match no parameter");
  }
  for (size_t i = 0; i < gradients.size(); ++i) parameters[i].second.mutable_grad() = gradients[i];
  pending_ = pending;
  largest_ = largest;
  total_ = total;
  is_sum_ = state.contains("sum") && state.get<bool>("sum");
  window_ = detail::OpenWindow::open(parameters_of(*optimizer_));
  choose_exchange();
}

// A window's gradients are in units of its largest count.
Dict GradientAccumulator::merge_ranks(const Dict& first, const std::vector<Dict>& shares) {
  if (!first.contains("gradients")) return first;
  double largest = 0;
  double total = 0;
  for (const Dict& share : shares) {
    largest = std::max(largest, share.get<double>("largest_count"));
    total += share.get<double>("total_count");
  }
  Dict sums;
  for (const Dict& share : shares) {
    const double factor = largest > 0 ? share.get<double>("largest_count") / largest : 0;
    for (const auto& [name, gradient] : share.get<Dict>("gradients")) {
      Value& sum = sums[name];
      sum = plus_scaled(sum, gradient, factor);
    }
  }
  Dict window = first;
  window["largest_count"] = largest;
  window["total_count"] = total;
  window["gradients"] = std::move(sums);
  return window;
}

}  // namespace firesteel
