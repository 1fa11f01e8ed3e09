#include "firesteel/graph/model/model_run.h"

#include <ATen/core/Tensor.h>

#include <algorithm>

#include "firesteel/core/refusal.h"
#include "firesteel/graph/model/regions.h"

namespace firesteel::detail::graph {
namespace {

bool needs_gradient(const c10::IValue& value) {
  if (value.isList()) return std::ranges::any_of(value.toListRef(), needs_gradient);
  return value.isTensor() && value.toTensor().defined() && value.toTensor().requires_grad();
}

void check_function(const ModelNode& node, const ModelValues& arguments, bool differentiates) {
  const bool has_derivative = node.kind != NodeKind::grad_mode;
  if ((differentiates && has_derivative) || node.kind == NodeKind::scalar ||
      !at::GradMode::is_enabled() || std::ranges::none_of(arguments, needs_gradient)) {
    return;
  }
  refuse(
      "it is part of a Python autograd.Function (", node.python.function, "), whose backward pass",
      " the export has dropped. Write it with plain operations, as x + (x.round() - x).detach() is",
      has_derivative ? "; or, if the derivative of its forward pass is what you want, set "
                       ".differentiate_functions (--differentiate-functions for firesteel train)"
                     : "; or, for torch.utils.checkpoint, pass use_reentrant=False");
}

// Python checks this before it calls the operator, which would write NaN to the running variance.
void check_batch_norm(const at::Tensor& input) {
  if (input.dim() > 1 && input.numel() == input.size(1) && input.numel() > 0) {
    refuse("expected more than 1 value for each channel in training mode, got the shape ",
           input.sizes(), "; each process needs 2 samples or more in each batch");
  }
}

void store_results(const ModelNode& node, ModelValues& stack, ModelValues& slots) {
  size_t count = 0;
  const auto store = [&](c10::IValue value) {
    if (count < node.results.size() && node.results[count] != kNoSlot)
      slots[node.results[count]] = std::move(value);
    ++count;
  };
  for (c10::IValue& result : stack) {
    if (result.isList()) {
      for (const c10::IValue& item : result.toListRef()) store(item);
    } else {
      store(std::move(result));
    }
  }
  if (count != node.results.size() && !node.results.empty()) {
    refuse("expected ", node.results.size(), " results, as at the export, got ", count,
           "; their number depends on a size, which must stay as it was");
  }
}

}  // namespace

c10::IValue ModelRun::value_of(const ModelArgument& argument, const ModelValues& slots) const {
  switch (argument.kind) {
    case ModelArgument::Kind::constant:
      return argument.constant;
    case ModelArgument::Kind::device:
      return device;
    case ModelArgument::Kind::list: {
      c10::impl::GenericList list(argument.item_type);
      list.reserve(argument.items.size());
      for (const ModelArgument& item : argument.items) list.push_back(value_of(item, slots));
      return list;
    }
    case ModelArgument::Kind::slot:
      break;
  }
  const c10::IValue& value = slots[argument.slot];
  if (argument.cast == ModelArgument::Cast::tensor) return wrap_number(value.toScalar());
  if (argument.cast == ModelArgument::Cast::real) return value.toScalar().toDouble();
  return value;
}

void ModelRun::run_node(const ModelNode& node, ModelValues& stack) const {
  if (!node.python.function.empty()) check_function(node, stack, differentiates_functions);
  if (node.kind == NodeKind::scalar) {
    stack.assign(1, node.function(stack));
    return;
  }
  if (node.kind != NodeKind::call) {
    stack = run_region(*this, node, std::move(stack));
    return;
  }
  const bool trains = is_training[node.layer()];
  if (node.only_in_training && !trains) return stack.resize(1);
  if (const auto& mode = node.mode_switch)
    stack[mode->argument] = trains ? mode->in_training : mode->in_evaluation;
  if (node.mode_switch && trains && node.is("aten::batch_norm"))
    check_batch_norm(stack[0].toTensor());
  const c10::impl::ExcludeDispatchKeyGuard exact(
      node.ignores_autocast ? c10::autocast_dispatch_keyset : c10::DispatchKeySet());
  node.op->callBoxed(stack);
}

void ModelRun::run_nodes(std::span<const ModelNode> nodes, ModelValues& slots) const {
  ModelValues stack;
  for (size_t i = 0; i < nodes.size(); ++i) {
    const ModelNode& node = nodes[i];
    if (segments && at::GradMode::is_enabled()) {
      if (const auto found = segments->find(&node); found != segments->end()) {
        run_segment(nodes.subspan(i, found->second.node_count), found->second, slots);
        i += found->second.node_count - 1;
        continue;
      }
    }
    const auto fail_here = [&](const std::exception& error) {
      refuse(graph->describe(node), ": ", message_of(error));
    };
    try {
      stack.clear();
      for (const ModelArgument& argument : node.arguments)
        stack.push_back(value_of(argument, slots));
      run_node(node, stack);
      store_results(node, stack, slots);
    } catch (const c10::OutOfMemoryError&) {
      throw;
    } catch (const c10::Error& error) {
      fail_here(error);
    } catch (const Error& error) {
      if (!node.bodies.empty() && node.python.function.empty()) throw;  // It has its place.
      fail_here(error);
    }
    if (observer) observer(node, slots);
    for (const Slot slot : node.spent) slots[slot] = {};
  }
}

// The activations are the function's inputs, and the weights and the sizes are captured. The sizes
// that it computes are left in `numbers`.
void ModelRun::run_segment(std::span<const ModelNode> nodes, const ModelSegment& segment,
                           ModelValues& slots) const {
  std::vector<at::Tensor> inputs;
  std::vector<Slot> input_slots;
  std::vector<std::pair<Slot, c10::IValue>> captured;
  captured.reserve(segment.weights.size());
  for (const Slot slot : segment.weights) captured.emplace_back(slot, slots[slot]);
  for (const Slot slot : segment.activations) {
    if (slots[slot].isTensor()) {
      inputs.push_back(slots[slot].toTensor());
      input_slots.push_back(slot);
    } else {
      captured.emplace_back(slot, slots[slot]);
    }
  }
  ModelRun plain = *this;
  plain.segments = nullptr;
  const auto numbers = std::make_shared<std::unordered_map<Slot, c10::IValue>>();
  const auto function = [=, size = slots.size(),
                         outputs = segment.outputs](const std::vector<at::Tensor>& given) {
    ModelValues own(size);
    for (const auto& [slot, value] : captured) own[slot] = value;
    for (size_t i = 0; i < given.size(); ++i) own[input_slots[i]] = given[i];
    plain.run_nodes(nodes, own);
    std::vector<at::Tensor> tensors;
    for (const Slot slot : outputs) {
      if (own[slot].isTensor()) {
        tensors.push_back(own[slot].toTensor());
      } else {
        (*numbers)[slot] = own[slot];
      }
    }
    return tensors;
  };
  const std::vector<at::Tensor> tensors = checkpoint(function, inputs);
  auto next = tensors.begin();
  for (const Slot slot : segment.outputs)
    slots[slot] = numbers->contains(slot) ? numbers->at(slot) : c10::IValue(*next++);
  for (const ModelNode& node : nodes) {
    for (const Slot slot : node.spent) slots[slot] = {};
  }
}

ModelValues ModelRun::run(const ModelBody& body, ModelValues inputs) const {
  if (inputs.size() != body.input_count)
    refuse("expected ", body.input_count, " inputs for a nested graph, got ", inputs.size());
  inputs.resize(body.slot_count);
  run_nodes(body.nodes, inputs);
  ModelValues outputs;
  outputs.reserve(body.outputs.size());
  for (const ModelArgument& output : body.outputs) outputs.push_back(value_of(output, inputs));
  return outputs;
}

}  // namespace firesteel::detail::graph
