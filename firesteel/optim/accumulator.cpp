#include "firesteel/optim/accumulator.h"

#include <ATen/ATen.h>

#include <cmath>
#include <limits>

#include "firesteel/core/step_boundary.h"
#include "firesteel/devices/backend.h"
#include "firesteel/distributed/batch_weight.h"
#include "firesteel/distributed/step_context.h"
#include "firesteel/optim/gradients.h"
#include "firesteel/optim/open_window.h"
#include "firesteel/optim/ties.h"
#include "firesteel/parallel/sharing.h"

namespace firesteel {
namespace {

constexpr std::string_view kBackward = "GradientAccumulator::backward";

double checked(double count) {
  if (!std::isfinite(count) || count < 0) {
    detail::fail(kBackward, "expected a finite count of at least 0, got ", count);
  }
  return count;
}

at::Tensor on_device(const Count& count, at::Device device) {
  return count.tensor.defined() ? count.tensor.detach().reshape({}).to(device, at::kFloat)
                                : at::scalar_tensor(count.number, at::device(device));
}

void require_unspoiled(const detail::OpenWindow* window) {
  if (window == nullptr || !window->is_spoiled()) return;
  detail::fail(
      kBackward,
      "another step or accumulator has changed the gradients of this open window, since both train",
      " the same parameter; give each parameter to one optimizer, or accumulate in neither");
}

// A sparse sum cannot take a dense gradient in place.
at::Tensor added(const at::Tensor& sum, const at::Tensor& gradient) {
  return sum.is_sparse() ? gradient + sum : sum.add_(gradient);
}

at::Tensor above_zero(const at::Tensor& count) {
  return count.clamp_min(std::numeric_limits<float>::min());
}

}  // namespace

GradientAccumulator::GradientAccumulator(OptimizerRef optimizer, AccumulatorOptions options)
    : optimizer_(std::move(optimizer)), options_(std::move(options)) {
  if (options_.steps < 1) {
    detail::fail("GradientAccumulator", "expected at least 1 step, got ", options_.steps);
  }
  detail::drop_repeats(*optimizer_);
}

void GradientAccumulator::discard() {
  pending_ = 0;
  window_.reset();
}

void GradientAccumulator::prepare() {
  if (pending_ > 0) return;
  for (auto& group : optimizer_->param_groups()) {
    for (const at::Tensor& parameter : group.params()) parameter.mutable_grad().reset();
  }
}

bool GradientAccumulator::backward(const at::Tensor& loss, const Count& count, bool retain_graph) {
  if (!loss.defined() || loss.numel() != 1) {
    detail::fail(kBackward, "expected a loss of one element, got ",
                 loss.defined() ? detail::concat("shape ", loss.sizes()) : "an undefined tensor",
                 "; reduce it with mean()");
  }
  return take([&](double weight) { run_backward(loss, weight, retain_graph); }, count,
              loss.device());
}

bool GradientAccumulator::add(at::TensorList parameters, at::TensorList gradients,
                              const Count& count) {
  if (parameters.empty() || parameters.size() != gradients.size()) {
    detail::fail("GradientAccumulator::add",
                 "expected some parameters and a gradient for each, got ", parameters.size(),
                 " and ", gradients.size());
  }
  const auto pass = [&](double weight) {
    const at::NoGradGuard no_grad;
    const auto steps = static_cast<double>(options_.steps);
    for (size_t i = 0; i < parameters.size(); ++i) {
      if (!gradients[i].defined()) continue;
      if (weight != 1 / steps) gradients[i].mul_(weight * steps);
      at::Tensor& sum = parameters[i].mutable_grad();
      sum = sum.defined() ? added(sum, gradients[i]) : gradients[i];
    }
  };
  return take(pass, count, parameters[0].device());
}

bool GradientAccumulator::take(Pass pass, const Count& count, at::Device device) {
  if (count.tensor.defined() && count.tensor.numel() != 1) {
    detail::fail(kBackward, "expected a count of one element, got shape ", count.tensor.sizes());
  }
  if (pending_ == options_.steps) {
    detail::fail(kBackward, "the window of ", pending_, " batches is full; call close first");
  }
  if (pending_ == 0) {
    prepare();
    largest_ = total_ = 0;
    choose_exchange();
    if (options_.steps > 1) window_ = detail::OpenWindow::open(parameters_of(*optimizer_));
  }
  require_unspoiled(window_.get());
  std::optional<detail::GradientsSetAside> of_other_windows;
  if (detail::OpenWindow::any_besides(window_.get())) {
    of_other_windows.emplace(detail::OpenWindow::claim(parameters_of(*optimizer_), window_.get()));
  }
  is_sum_ = count.is_sum;
  // This rank may have nothing to add, and so skip the pass in which the others arrange.
  if (exchange_ && options_.steps > 1) exchange_->arrange(parameters_of(*optimizer_));
  const bool counted_on_device =
      total_.tensor.defined() || (count.tensor.defined() && !count.tensor.is_cpu());
  if (exchange_ && distributed::batch_weight() == 0) {
    add_counted_on_host(pass, 0);
  } else if (counted_on_device && !(exchange_ && sharing_->backward_talks())) {
    add_counted_on_device(pass, on_device(count, device));
  } else {
    add_counted_on_host(pass, checked(read(count)));
  }
  return ++pending_ == options_.steps;
}

void GradientAccumulator::choose_exchange() {
  if (!sharing_) sharing_ = detail::choose_sharing(/*replicas=*/1, std::nullopt);
  if (!sharing_->needs_gradients()) return exchange_.reset();
  if (exchange_) return;
  exchange_ = sharing_->make_exchange(parameters_of(*optimizer_), options_.across_ranks);
}

double GradientAccumulator::read(const Count& count) {
  const detail::ActivityScope by_design(detail::ActivityScope::other);
  return count.tensor.defined() ? count.tensor.item<double>() : count.number;
}

double GradientAccumulator::unit() const {
  return options_.steps == 1 && total_.tensor.defined()
             ? read(total_)
             : read(largest_) * static_cast<double>(options_.steps);
}

void GradientAccumulator::run_backward(const at::Tensor& loss, double weight,
                                       bool retain_graph) const {
  if (!loss.requires_grad()) {
    detail::fail(kBackward,
                 "expected a loss that depends on a trainable parameter, got one with no",
                 " gradient; is the model frozen, or its output detached?");
  }
  const at::Tensor weighted = weight == 1 ? loss : loss * weight;
  if (!options_.own_parameters_only) return weighted.backward({}, retain_graph);
  std::vector<at::Tensor> inputs = parameters_of(*optimizer_);
  std::erase_if(inputs, [](const at::Tensor& parameter) { return !parameter.requires_grad(); });
  weighted.backward({}, retain_graph, /*create_graph=*/false, inputs);
}

// The other ranks' batch norms wait for this one's backward pass. Unless its batch is a stand-in,
// its samples are in their statistics, and so pass their gradients on to the earlier layers.
void GradientAccumulator::run_backward_for_others(Pass pass) {
  const bool has_samples = distributed::batch_weight() > 0;
  if (has_samples && largest_.number == 0) largest_ = distributed::batch_weight();
  const std::vector<at::Tensor> parameters = parameters_of(*optimizer_);
  std::vector<at::Tensor> passed_on;
  {
    const detail::GradientsSetAside untouched(parameters);
    const detail::ContextScope empty(&detail::StepContext::has_empty_loss, true);
    exchange_->backward(parameters, has_samples ? unit() : 0, /*last=*/false, [&] { pass(0); });
    for (const at::Tensor& parameter : parameters) passed_on.push_back(parameter.grad());
  }
  for (size_t i = 0; has_samples && i < parameters.size(); ++i) {
    if (!passed_on[i].defined()) continue;
    const at::Tensor gradient = passed_on[i].is_sparse() ? passed_on[i].coalesce() : passed_on[i];
    (gradient.is_sparse() ? gradient._values() : gradient).nan_to_num_(0, 0, 0);
    at::Tensor& sum = parameters[i].mutable_grad();
    sum = sum.defined() ? added(sum, gradient) : gradient;
  }
}

void GradientAccumulator::add_counted_on_host(Pass pass, double count) {
  if (count <= detail::kNextToNothing && exchange_ && sharing_->backward_talks()) {
    run_backward_for_others(pass);
    total_.number += count;
    return;
  }
  if (count == 0) return;
  if (count > largest_.number) {
    if (largest_.number > 0) rescale(largest_.number / count);
    largest_ = count;
  }
  const auto weighted = [&] {
    pass(count / largest_.number / static_cast<double>(options_.steps));
  };
  if (exchange_) {
    exchange_->backward(parameters_of(*optimizer_), unit(), pending_ + 1 == options_.steps,
                        weighted);
  } else {
    weighted();
  }
  total_.number += count;
}

// The host cannot see whether the count is 0, and the batch's gradients may then be NaN. So they
// are computed apart from the window's, and masked before they are added.
void GradientAccumulator::add_counted_on_device(Pass pass, const at::Tensor& count) {
  const detail::ContextScope reduced(&detail::StepContext::is_reduced, true);
  if (options_.steps == 1) {
    pass(1);
    total_ = count;
    return;
  }
  const at::Tensor earlier = on_device(largest_, count.device());
  const at::Tensor largest = at::maximum(earlier, count);
  rescale(earlier / above_zero(largest));
  largest_ = largest;

  const std::vector<at::Tensor> parameters = parameters_of(*optimizer_);
  std::vector<at::Tensor> sums;
  sums.reserve(parameters.size());
  for (const at::Tensor& parameter : parameters)
    sums.push_back(std::move(parameter.mutable_grad()));
  try {
    pass(1 / static_cast<double>(options_.steps));
  } catch (...) {
    for (size_t i = 0; i < sums.size(); ++i) parameters[i].mutable_grad() = sums[i];
    throw;
  }

  const at::NoGradGuard no_grad;
  const at::Tensor weight = count / above_zero(largest);
  const at::Tensor empty = count.le(0);
  for (const auto& list : detail::gradient_lists(parameters)) {
    const at::Device device = list[0].device();
    at::_foreach_mul_(list, weight.to(device));
    for (const at::Tensor& gradient : list) gradient.masked_fill_(empty.to(device), 0);
  }
  for (size_t i = 0; i < sums.size(); ++i) {
    at::Tensor& gradient = parameters[i].mutable_grad();
    if (sums[i].defined()) gradient = gradient.defined() ? added(sums[i], gradient) : sums[i];
  }
  total_ = on_device(total_, count.device()) + count;
}

void GradientAccumulator::rescale(const Count& factor) const {
  const at::NoGradGuard no_grad;
  for (const auto& list : detail::gradient_lists(parameters_of(*optimizer_))) {
    if (factor.tensor.defined()) {
      at::_foreach_mul_(list, factor.tensor.to(list[0].device()));
    } else {
      at::_foreach_mul_(list, factor.number);
    }
  }
}

void GradientAccumulator::close() {
  require_unspoiled(window_.get());
  window_.reset();
  if (std::exchange(pending_, 0) == 0) {
    total_ = 0;
    return;
  }
  if (exchange_) {
    const double count = checked(read(total_));
    total_ = exchange_->finish(parameters_of(*optimizer_),
                               count > 0 || largest_.number > 0 ? unit() : 0, count);
    if (is_sum_) rescale(total_);
    return;
  }
  const auto steps = static_cast<double>(options_.steps);
  if (options_.steps == 1) return;
  if (is_sum_) {
    rescale(steps);
  } else if (total_.tensor.defined()) {
    rescale(largest_.tensor * steps / above_zero(total_.tensor));
  } else if (total_.number > 0 && total_.number != largest_.number * steps) {
    rescale(largest_.number * steps / total_.number);
  }
}

bool GradientAccumulator::has_gradients() const {
  // A device that holds no values reads zero for every count that is made on it.
  return checked(read(total_)) > 0 ||
         (total_.tensor.defined() && !detail::backend_of(total_.tensor.device()).holds_values());
}

}  // namespace firesteel
