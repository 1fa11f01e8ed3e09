#include "firesteel/exporter/sizes/graph_run.h"

#include <ATen/ATen.h>
#include <c10/util/ScopeExit.h>

#include "firesteel/core/refusal.h"
#include "firesteel/exporter/trace/call_facts.h"
#include "firesteel/exporter/trace/random_scope.h"
#include "firesteel/graph/watch/tensor_watch.h"

namespace firesteel::detail::exporting {
namespace {

bool draws_in(const graph::ModelGraph& graph) {
  bool draws = false;
  for_each_node(graph.body, [&](const graph::ModelNode& node) {
    if (!node.op) return;
    graph::LiveCall call{*node.op};
    for (const graph::ModelArgument& argument : node.arguments)
      call.arguments.push_back(argument.constant);
    draws |= draws_numbers(call);
  });
  return draws;
}

// The same kernels have run, though perhaps on other strides.
bool has_same_values(const at::Tensor& got, const at::Tensor& expected) {
  if (!expected.is_floating_point() && !expected.is_complex())
    return got.cpu().equal(expected.cpu());
  const c10::ScalarType wide = expected.is_complex() ? at::kComplexDouble : at::kDouble;
  const at::Tensor wanted = expected.cpu().to(wide);
  const double tolerance = expected.element_size() < 4 ? 2e-2 : 2e-5;
  const double scale =
      wanted.numel() == 0 ? 0 : wanted.abs().nan_to_num(0, 0, 0).mean().item<double>();
  return got.cpu().to(wide).allclose(wanted, tolerance, tolerance * scale, /*equal_nan=*/true);
}

}  // namespace

graph::ModelValues run_graph(const graph::BoundGraph& model, const graph::ModelValues& inputs,
                             c10::Device device, const NodeObserver& observer) {
  const graph::ModelGraph& graph = model.graph;
  graph::ModelValues slots(graph.body.input_count);
  for (size_t i = 0; i < inputs.size(); ++i) {
    slots[graph.inputs[i].value.slot] =
        inputs[i].isTensor() ? inputs[i].toTensor().clone() : inputs[i];
  }
  // Autograd must not see the model's own tensors change.
  for (size_t i = 0; i < model.weights.size(); ++i) {
    const at::Tensor& weight = model.weights[i];
    slots[graph.weights[i].slot] = weight.variable_data().requires_grad_(weight.requires_grad());
  }

  const RandomScope same_numbers;
  TensorWatch watch(TensorWatch::keep_all);
  const auto restore = c10::make_scope_exit([&] {
    watch.stop();
    watch.undo();
  });
  const graph::ModelRun run{.graph = {std::shared_ptr<void>(), &graph},
                            .device = device,
                            .is_training = std::vector<bool>(graph.layers.size()),
                            .differentiates_functions = true,
                            .observer = observer};
  const graph::ModelValues results = run.run(graph.body, std::move(slots));
  graph::ModelValues outputs;
  for (const graph::ModelPort& port : graph.outputs) {
    const bool is_fixed = port.value.kind == graph::ModelArgument::Kind::constant;
    const c10::IValue& value = is_fixed ? port.value.constant : results[port.value.slot];
    outputs.push_back(value.isTensor() ? value.toTensor().detach().clone() : value);
  }
  return outputs;
}

void require_same_results(const graph::BoundGraph& model, const Evidence& evidence,
                          c10::Device device, bool is_rewritten, const NodeObserver& observer) {
  graph::ModelValues outputs;
  try {
    outputs = run_graph(model, evidence.inputs, device, observer);
  } catch (const Error& error) {
    refuse(evidence.complaint, ". Its graph fails there, in ", error.what());
  }
  const bool compares_values = !is_rewritten || !draws_in(model.graph);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i].isTensor()) continue;
    at::Tensor got = outputs[i].toTensor();
    at::Tensor expected = evidence.outputs[i].toTensor();
    if (is_rewritten) std::tie(got, expected) = std::pair(got.squeeze(), expected.squeeze());
    const bool is_same = got.sizes() == expected.sizes() && got.dtype() == expected.dtype() &&
                         (!compares_values || has_same_values(got, expected));
    if (!is_same) refuse(evidence.complaint);
  }
}

bool is_alias_in(const graph::ModelNode& node, graph::Slot result,
                 const graph::ModelValues& slots) {
  if (node.arguments.empty() || node.arguments[0].kind != graph::ModelArgument::Kind::slot)
    return false;
  const c10::IValue& first = slots[node.arguments[0].slot];
  return first.isTensor() && slots[result].isTensor() && slots[result].toTensor().defined() &&
         first.toTensor().is_alias_of(slots[result].toTensor());
}

}  // namespace firesteel::detail::exporting
