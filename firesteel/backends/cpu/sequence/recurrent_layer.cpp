// Only the products with the hidden state go step by step. Those with the input, and those for the
// weights' gradients, take all steps at once.

#include "firesteel/backends/cpu/sequence/recurrent_layer.h"

#include <ATen/ATen.h>
#include <ATen/ops/gru_native.h>
#include <ATen/ops/lstm_native.h>
#include <ATen/ops/rnn_relu_native.h>
#include <ATen/ops/rnn_tanh_native.h>
#include <torch/csrc/autograd/custom_function.h>

#include "firesteel/backends/cpu/kernels.h"
#include "firesteel/backends/cpu/sequence/own_operator.h"

namespace firesteel::detail::cpu {
namespace {

using FourTensors = std::tuple<at::Tensor, at::Tensor, at::Tensor, at::Tensor>;

at::Tensor dense_or_undefined(const MaybeTensor& tensor) {
  return tensor && tensor->defined() ? tensor->contiguous() : at::Tensor();
}

float* floats_of(const at::Tensor& tensor) {
  return tensor.defined() ? const_cast<float*>(tensor.const_data_ptr<float>()) : nullptr;
}

/// What both passes need. The tensors are contiguous.
Recurrence recurrence_of(int64_t kind, bool reverse, const at::Tensor& weight,
                         const at::Tensor& cell, const at::Tensor& gates, const at::Tensor& inner,
                         const at::Tensor& previous) {
  return {.kind = static_cast<CellKind>(kind),
          .steps = previous.size(0),
          .batch = previous.size(1),
          .width = previous.size(2),
          .reverse = reverse,
          .weight = floats_of(weight),
          .gates = floats_of(gates),
          .inner = floats_of(inner),
          .previous = floats_of(previous),
          .first_cell = floats_of(cell)};
}

FourTensors recur_kernel(const at::Tensor& input, const at::Tensor& hidden, const MaybeTensor& cell,
                         const at::Tensor& input_weight, const at::Tensor& hidden_weight,
                         const MaybeTensor& input_bias, const MaybeTensor& hidden_bias,
                         int64_t kind, bool reverse) {
  const std::array sizes{input.size(0), input.size(1), hidden.size(1)};
  const at::Tensor first_hidden = hidden.contiguous();
  const at::Tensor first_cell = dense_or_undefined(cell);
  const at::Tensor weight = hidden_weight.contiguous();
  const at::Tensor bias = dense_or_undefined(hidden_bias);
  const at::Tensor gates = at::linear(input.flatten(0, 1), input_weight, input_bias);
  const at::Tensor out = at::empty(sizes, at::kFloat);
  const at::Tensor inner = weight.size(0) > weight.size(1) ? at::empty_like(out) : at::Tensor();
  const at::Tensor previous = at::empty_like(out);
  Recurrence task = recurrence_of(kind, reverse, weight, first_cell, gates, inner, previous);
  task.first_hidden = floats_of(first_hidden);
  task.bias = floats_of(bias);
  task.out = floats_of(out);
  kernels()->sequence->recur(task);
  return {out, gates, inner, previous};
}

FourTensors recur_backward_kernel(const at::Tensor& gradient, const MaybeTensor& cell_gradient,
                                  const MaybeTensor& cell, const at::Tensor& hidden_weight,
                                  const at::Tensor& gates, const MaybeTensor& inner,
                                  const at::Tensor& previous, int64_t kind, bool reverse) {
  const at::Tensor out_gradient = gradient.contiguous();
  const at::Tensor first_cell = dense_or_undefined(cell);
  const at::Tensor weight = hidden_weight.contiguous();
  Recurrence task = recurrence_of(kind, reverse, weight, first_cell, gates,
                                  inner.value_or(at::Tensor()), previous);
  const auto zero_state = [&] { return at::zeros({task.batch, task.width}, at::kFloat); };
  const bool is_gru = task.kind == CellKind::gru;
  const at::Tensor of_gates = at::empty_like(gates);
  const at::Tensor of_hidden_gates = is_gru ? at::empty_like(gates) : at::Tensor();
  const at::Tensor of_hidden = zero_state();
  const at::Tensor of_cell = first_cell.defined() ? zero_state() : at::Tensor();
  if (cell_gradient && cell_gradient->defined()) of_cell.copy_(*cell_gradient);
  task.out_gradient = floats_of(out_gradient);
  task.gate_gradient = floats_of(of_gates);
  task.hidden_gate_gradient = floats_of(is_gru ? of_hidden_gates : of_gates);
  task.hidden_gradient = floats_of(of_hidden);
  task.cell_gradient = floats_of(of_cell);
  kernels()->sequence->recur_backward(task);
  return {of_gates, of_hidden_gates, of_hidden, of_cell};
}

/// The places of the tensors that the forward pass saves. The first seven are its arguments.
enum SavedOfLayer : uint8_t {
  kInput,
  kFirstHidden,
  kFirstCell,
  kInputWeight,
  kHiddenWeight,
  kInputBias,
  kHiddenBias,
  kGates,
  kInner,
  kPrevious
};

/// The same results from LibTorch's own layer.
std::vector<at::Tensor> recur_in_parts(const std::vector<at::Tensor>& given, CellKind kind,
                                       bool reverse) {
  const auto in_order = [&](const at::Tensor& steps) { return reverse ? steps.flip(0) : steps; };
  const bool has_biases = given[kInputBias].defined();
  const at::TensorList weights(&given[kInputWeight], has_biases ? 4 : 2);
  const at::Tensor input = in_order(given[kInput]);
  const at::Tensor hidden = given[kFirstHidden].unsqueeze(0);
  if (kind == CellKind::lstm) {
    const auto [out, last, cell] =
        at::native::lstm(input, {hidden, given[kFirstCell].unsqueeze(0)}, weights, has_biases, 1, 0,
                         /*train=*/true, /*bidirectional=*/false, /*batch_first=*/false);
    return {in_order(out), cell[0]};
  }
  at::_ops::gru_input::schema* layer = at::native::gru;
  if (kind == CellKind::tanh) layer = at::native::rnn_tanh;
  if (kind == CellKind::relu) layer = at::native::rnn_relu;
  return {
      in_order(std::get<0>(layer(input, hidden, weights, has_biases, 1, 0, true, false, false)))};
}

std::vector<at::Tensor> layer_gradients(const std::vector<at::Tensor>& saved,
                                        at::TensorList out_gradients, int64_t kind, bool reverse) {
  static const auto recur_backward =
      own_operator<recur_backward_kernel>("firesteel::recur_backward");
  const auto [of_gates, of_other_gates, of_hidden, of_cell] = recur_backward.call(
      out_gradients[0].defined() ? out_gradients[0] : at::zeros_like(saved[kPrevious]),
      out_gradients.size() > 1 ? if_defined(out_gradients[1]) : std::nullopt,
      if_defined(saved[kFirstCell]), saved[kHiddenWeight], saved[kGates], if_defined(saved[kInner]),
      saved[kPrevious], kind, reverse);
  const at::Tensor& of_hidden_gates = of_other_gates.defined() ? of_other_gates : of_gates;
  std::vector<at::Tensor> gradients(kGates);
  const auto set = [&](SavedOfLayer place, const auto& gradient) {
    if (saved[place].defined() && saved[place].requires_grad()) gradients[place] = gradient();
  };
  set(kInput, [&] { return of_gates.mm(saved[kInputWeight]).view_as(saved[kInput]); });
  set(kFirstHidden, [&] { return of_hidden; });
  set(kFirstCell, [&] { return of_cell; });
  set(kInputWeight, [&] { return of_gates.t().mm(saved[kInput].flatten(0, 1)); });
  set(kHiddenWeight, [&] { return of_hidden_gates.t().mm(saved[kPrevious].flatten(0, 1)); });
  set(kInputBias, [&] { return of_gates.sum(0); });
  set(kHiddenBias, [&] {
    const bool is_known = !of_other_gates.defined() && gradients[kInputBias].defined();
    return is_known ? gradients[kInputBias].clone() : of_hidden_gates.sum(0);
  });
  return gradients;
}

struct ThroughTime : torch::autograd::Function<ThroughTime> {
  static std::vector<at::Tensor> forward(
      torch::autograd::AutogradContext* context, const at::Tensor& input, const at::Tensor& hidden,
      const MaybeTensor& cell, const at::Tensor& input_weight, const at::Tensor& hidden_weight,
      const MaybeTensor& input_bias, const MaybeTensor& hidden_bias, int64_t kind, bool reverse) {
    static const auto recur = own_operator<recur_kernel>("firesteel::recur");
    const auto [out, gates, inner, previous] = recur.call(
        input, hidden, cell, input_weight, hidden_weight, input_bias, hidden_bias, kind, reverse);
    const at::Tensor none;
    context->save_for_backward({input, hidden, cell.value_or(none), input_weight, hidden_weight,
                                input_bias.value_or(none), hidden_bias.value_or(none), gates, inner,
                                previous});
    context->saved_data["options"] = std::tuple(kind, reverse);
    context->set_materialize_grads(false);
    if (!cell) return {out};
    return {out, inner[reverse ? 0 : -1].clone()};
  }

  static std::vector<at::Tensor> backward(torch::autograd::AutogradContext* context,
                                          const std::vector<at::Tensor>& out_gradients) {
    const std::vector<at::Tensor> saved = context->get_saved_variables();
    const auto [kind, reverse] = context->saved_data["options"].to<std::tuple<int64_t, bool>>();
    std::vector<at::Tensor> gradients =
        at::GradMode::is_enabled()
            ? differentiable_gradients({saved.begin(), saved.begin() + kGates}, out_gradients,
                                       [&](const std::vector<at::Tensor>& given) {
                                         return recur_in_parts(given, CellKind(kind), reverse);
                                       })
            : layer_gradients(saved, out_gradients, kind, reverse);
    gradients.resize(kGates + 2);  // One for each argument.
    return gradients;
  }
};

TORCH_LIBRARY_FRAGMENT(firesteel, library) {
  define_operator<recur_kernel>(
      library, "recur",
      "(Tensor input, Tensor hidden, Tensor? cell, Tensor input_weight, Tensor hidden_weight, "
      "Tensor? input_bias, Tensor? hidden_bias, int kind, bool reverse) -> "
      "(Tensor out, Tensor gates, Tensor inner, Tensor previous)");
  define_operator<recur_backward_kernel>(
      library, "recur_backward",
      "(Tensor gradient, Tensor? cell_gradient, Tensor? cell, Tensor hidden_weight, Tensor gates, "
      "Tensor? inner, Tensor previous, int kind, bool reverse) -> "
      "(Tensor of_gates, Tensor of_hidden_gates, Tensor of_hidden, Tensor of_cell)");
}

}  // namespace

std::pair<at::Tensor, at::Tensor> run_layer(const RecurrentLayer& layer, const at::Tensor& input) {
  std::vector<at::Tensor> results = ThroughTime::apply(
      input, layer.hidden, if_defined(layer.cell), layer.input_weight, layer.hidden_weight,
      if_defined(layer.input_bias), if_defined(layer.hidden_bias), static_cast<int64_t>(layer.kind),
      layer.reverse);
  results.resize(2);
  return {results[0], results[1]};
}

}  // namespace firesteel::detail::cpu
