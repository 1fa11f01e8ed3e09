// Only the products with the hidden state go step by step. Those with the input, and those for the
// weights' gradients, take all steps at once.

#include "firesteel/backends/cpu/sequence/recurrent_layer.h"

#include <ATen/ATen.h>
#include <torch/csrc/autograd/custom_function.h>

#include "firesteel/backends/cpu/sequence/own_operator.h"
#include "firesteel/backends/cpu/sequence/recurrent_operators.h"

namespace firesteel::detail::cpu {
namespace {

constexpr size_t kTensorsOfLayer = 7;

std::vector<at::Tensor> tensors_of(const LayerDirection& layer) {
  return {layer.input,         layer.hidden,     layer.cell,       layer.input_weight,
          layer.hidden_weight, layer.input_bias, layer.hidden_bias};
}

LayerDirection with_tensors(const LayerDirection& layer, at::TensorList t) {
  return {layer.kind, layer.reverse, layer.sizes, t[0], t[1], t[2], t[3], t[4], t[5], t[6]};
}

/// The next hidden state, and an LSTM's next cell, from the two parts of the gates.
std::vector<at::Tensor> next_states(CellKind kind, const at::Tensor& of_input,
                                    const at::Tensor& of_hidden, at::TensorList states) {
  if (kind == CellKind::gru) {
    const auto inputs = of_input.chunk(3, 1);
    const auto hiddens = of_hidden.chunk(3, 1);
    const at::Tensor reset = (inputs[0] + hiddens[0]).sigmoid();
    const at::Tensor candidate = (inputs[2] + reset * hiddens[2]).tanh();
    return {(states[0] - candidate) * (inputs[1] + hiddens[1]).sigmoid() + candidate};
  }
  const at::Tensor sum = of_input + of_hidden;
  if (kind != CellKind::lstm) return {kind == CellKind::tanh ? sum.tanh() : sum.relu()};
  const auto gates = sum.chunk(4, 1);
  const at::Tensor cell = gates[1].sigmoid() * states[1] + gates[0].sigmoid() * gates[2].tanh();
  return {gates[3].sigmoid() * cell.tanh(), cell};
}

/// The results of `run_layer`, from LibTorch's operators.
std::vector<at::Tensor> recur_in_parts(const LayerDirection& layer) {
  std::vector<at::Tensor> steps =
      at::linear(layer.input, layer.input_weight, layer.input_bias).split_with_sizes(layer.sizes);
  std::vector<at::Tensor> states{layer.hidden};
  if (layer.cell.defined()) states.push_back(layer.cell);
  for (size_t turn = 0; turn < steps.size(); ++turn) {
    at::Tensor& step = steps[layer.reverse ? steps.size() - 1 - turn : turn];
    const int64_t rows = step.size(0);
    const bool is_full = rows == layer.sizes[0];
    std::vector<at::Tensor> own = states;
    for (at::Tensor& state : own) state = is_full ? state : state.narrow(0, 0, rows);
    own = next_states(layer.kind, step, at::linear(own[0], layer.hidden_weight, layer.hidden_bias),
                      own);
    step = own[0];
    for (size_t i = 0; i < own.size(); ++i) {
      states[i] = is_full ? own[i] : at::cat({own[i], states[i].slice(0, rows)});
    }
  }
  states.insert(states.begin(), at::cat(steps));
  return states;
}

std::vector<at::Tensor> layer_gradients(const LayerDirection& layer, const RecurrentMemory& memory,
                                        at::TensorList out_gradients) {
  const RecurrentGradients of = call_recur_backward(layer, memory, out_gradients);
  const bool has_one_part = !of.hidden_gates.defined();
  const at::Tensor& of_hidden_gates = has_one_part ? of.gates : of.hidden_gates;
  LayerDirection gradients{};
  const auto set = [&](at::Tensor LayerDirection::* member, const auto& gradient) {
    if ((layer.*member).defined() && (layer.*member).requires_grad())
      gradients.*member = gradient();
  };
  set(&LayerDirection::input, [&] { return of.gates.mm(layer.input_weight); });
  set(&LayerDirection::hidden, [&] { return of.hidden; });
  set(&LayerDirection::cell, [&] { return of.cell; });
  set(&LayerDirection::input_weight, [&] { return of.gates.t().mm(layer.input); });
  set(&LayerDirection::input_bias, [&] { return of.gates.sum(0); });
  set(&LayerDirection::hidden_weight, [&] { return of_hidden_gates.t().mm(memory.previous); });
  set(&LayerDirection::hidden_bias, [&] {
    return has_one_part && gradients.input_bias.defined() ? gradients.input_bias.clone()
                                                          : of_hidden_gates.sum(0);
  });
  return tensors_of(gradients);
}

struct ThroughTime : torch::autograd::Function<ThroughTime> {
  /// Autograd must see the layer's tensors as arguments, in the order of `tensors_of`.
  template <class... Tensors>
  static std::vector<at::Tensor> forward(torch::autograd::AutogradContext* context,
                                         const LayerDirection* layer, const Tensors&... /*own*/) {
    const auto [results, memory] = call_recur(*layer);
    std::vector<at::Tensor> saved = tensors_of(*layer);
    saved.insert(saved.end(), {memory.gates, memory.inner, memory.previous});
    context->save_for_backward(std::move(saved));
    context->saved_data["options"] =
        std::tuple(static_cast<int64_t>(layer->kind), layer->reverse, layer->sizes.vec());
    context->set_materialize_grads(false);
    return results;
  }

  static std::vector<at::Tensor> backward(torch::autograd::AutogradContext* context,
                                          const std::vector<at::Tensor>& out_gradients) {
    const std::vector<at::Tensor> saved = context->get_saved_variables();
    const auto [kind, reverse, sizes] =
        context->saved_data["options"].to<std::tuple<int64_t, bool, std::vector<int64_t>>>();
    const LayerDirection layer = with_tensors({CellKind(kind), reverse, sizes}, saved);
    const at::Tensor* const memory = &saved[kTensorsOfLayer];
    std::vector<at::Tensor> gradients =
        at::GradMode::is_enabled()
            ? differentiable_gradients(tensors_of(layer), out_gradients,
                                       [&](const std::vector<at::Tensor>& tensors) {
                                         return recur_in_parts(with_tensors(layer, tensors));
                                       })
            : layer_gradients(layer, {memory[0], memory[1], memory[2]}, out_gradients);
    gradients.emplace(gradients.begin());  // For the argument `layer`.
    return gradients;
  }
};

}  // namespace

std::vector<at::Tensor> run_layer(const LayerDirection& layer) {
  return ThroughTime::apply(&layer, layer.input, layer.hidden, if_defined(layer.cell),
                            layer.input_weight, layer.hidden_weight, if_defined(layer.input_bias),
                            if_defined(layer.hidden_bias));
}

}  // namespace firesteel::detail::cpu
