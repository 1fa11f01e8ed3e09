#include "firesteel/graph/interpreter.h"

#include <ATen/autocast_mode.h>
#include <ATen/ops/empty.h>

#include "firesteel/core/error.h"
#include "firesteel/graph/draws.h"
#include "firesteel/graph/operators.h"

namespace firesteel::detail::graph {
namespace {

class TracedSettingsScope {
 public:
  TracedSettingsScope(const CallSettings& settings, c10::DeviceType device)
      : keys_(settings.included,
              settings.excluded | c10::autograd_dispatch_keyset_with_ADInplaceOrView),
        grad_mode_(settings.grad_mode),
        device_(device) {
    at::autocast::set_autocast_dtype(device, settings.autocast_type);
    at::autocast::set_autocast_cache_enabled(false);
  }

  ~TracedSettingsScope() {
    at::autocast::set_autocast_dtype(device_, autocast_type_);
    at::autocast::set_autocast_cache_enabled(caches_casts_);
  }

  TracedSettingsScope(const TracedSettingsScope&) = delete;
  TracedSettingsScope& operator=(const TracedSettingsScope&) = delete;

 private:
  c10::impl::ForceDispatchKeyGuard keys_;
  at::AutoGradMode grad_mode_;
  c10::DeviceType device_;
  at::ScalarType autocast_type_ = at::autocast::get_autocast_dtype(device_);
  bool caches_casts_ = at::autocast::is_autocast_cache_enabled();
};

// For each node, the blocks that no later node and no output uses.
std::vector<std::vector<BlockId>> blocks_spent_by_nodes(const Graph& graph) {
  std::vector<bool> is_used_later(graph.blocks.size());
  for (const Operand& output : graph.outputs) {
    if (output.defined()) is_used_later[graph.block(output)] = true;
  }
  std::vector<std::vector<BlockId>> spent(graph.nodes.size());
  for (size_t i = graph.nodes.size(); i-- > 0;) {
    const auto use = [&](const Operand& operand) {
      const BlockId block = graph.block(operand);
      if (!is_used_later[block]) spent[i].push_back(block);
      is_used_later[block] = true;
    };
    const Node& node = graph.nodes[i];
    Node::for_each_operand(node, use);
    for (const size_t result : node.fresh) use(node.results[result]);
  }
  return spent;
}

// The traced function may have resized it since, so it gets the bytes that it had in the end.
c10::Storage allocate(const MemoryBlock& block) {
  return at::empty({static_cast<int64_t>(block.bytes)}, at::device(block.device).dtype(at::kByte))
      .storage();
}

}  // namespace

torch::jit::Stack arguments_of(const Node& node,
                               c10::function_ref<at::Tensor(const Operand&)> tensor_of,
                               std::span<const double> numbers) {
  torch::jit::Stack stack;
  stack.reserve(node.arguments.size());
  for (const auto& [constant, operands, number] : node.arguments) {
    if (number) {
      stack.emplace_back(numbers[*number]);
    } else if (operands.empty()) {
      stack.push_back(constant);
    } else if (!constant.isList()) {
      stack.emplace_back(tensor_of(operands[0]));
    } else {
      const c10::impl::GenericList list = constant.toList().copy();
      for (size_t i = 0; i < operands.size(); ++i) {
        if (operands[i].defined()) list.set(i, tensor_of(operands[i]));
      }
      stack.emplace_back(list);
    }
  }
  return stack;
}

void call_operator(const Graph& graph, const Node& node, torch::jit::Stack& stack) {
  {
    const TracedSettingsScope scope(node.settings, graph.device.type());
    node.op.callBoxed(stack);
  }
  if (node.fresh.empty()) return;
  const std::vector<at::Tensor> results = tensors_in(stack);
  for (const size_t i : node.fresh) {
    const TensorType& traced = node.results[i].type;
    if (i >= results.size() || !results[i].defined() ||
        !traced.is_layout_of(*results[i].unsafeGetTensorImpl())) {
      fail("capture", "expected ", node.op.operator_name().name, " to give a result of shape ",
           c10::IntArrayRef(traced.sizes), " as it did when the step was recorded, but it depends",
           " on the data; set .capture = false");
    }
  }
}

std::vector<at::Tensor> interpret(const Graph& graph, std::span<const c10::Storage> storages,
                                  std::span<const double> numbers, const at::Generator& generator,
                                  NodeCaller call) {
  if (storages.size() != graph.inputs.size() || numbers.size() != graph.numbers.size()) {
    fail("graph::interpret", "expected ", graph.inputs.size(), " inputs and ", graph.numbers.size(),
         " numbers, got ", storages.size(), " and ", numbers.size());
  }
  std::vector<c10::Storage> memory(graph.blocks.size());
  for (size_t i = 0; i < storages.size(); ++i)
    memory[graph.block(graph.inputs[i].operand)] = storages[i];
  const auto tensor_of = [&](const Operand& operand) {
    return operand.type.over(memory[graph.block(operand)]);
  };

  DrawRepeater draws(graph, generator);
  const auto spent = blocks_spent_by_nodes(graph);
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    if (node.only_allocates()) {
      const BlockId block = graph.block(node.results[0]);
      memory[block] = allocate(graph.blocks[block]);
    } else {
      torch::jit::Stack stack = arguments_of(node, tensor_of, numbers);
      draws.run(node, [&] { call(graph, node, stack); });
      const std::vector<at::Tensor> results = tensors_in(stack);
      for (const size_t result : node.fresh)
        memory[graph.block(node.results[result])] = results[result].storage();
    }
    for (const BlockId block : spent[i]) memory[block] = {};
  }

  std::vector<at::Tensor> outputs;
  outputs.reserve(graph.outputs.size());
  for (const Operand& output : graph.outputs)
    outputs.push_back(output.defined() ? tensor_of(output) : at::Tensor());
  return outputs;
}

}  // namespace firesteel::detail::graph
