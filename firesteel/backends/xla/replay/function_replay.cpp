#include "firesteel/backends/xla/replay/function_replay.h"

#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <ranges>

#include "firesteel/backends/xla/aten/storage.h"
#include "firesteel/backends/xla/lazy/constants.h"
#include "firesteel/backends/xla/lazy/shape.h"
#include "firesteel/backends/xla/runtime/buffer.h"
#include "firesteel/backends/xla/runtime/faults.h"
#include "firesteel/backends/xla/runtime/program_text.h"
#include "firesteel/graph/interpreter.h"

namespace firesteel::detail::xla {
namespace {

std::string_view bytes_in(const c10::Storage& storage) {
  return {static_cast<const char*>(storage.data()), storage.nbytes()};
}

// The view that reads as a value of `type`, which its storage holds in `order`.
graph::TensorType whole_view(const LazyType& type, const Shape& order) {
  const Shape dims = order.empty() ? dim_range(0, std::ssize(type.shape)) : order;
  Shape strides(dims.size());
  int64_t extent = 1;
  for (const int64_t dim : std::views::reverse(dims)) {
    strides[dim] = std::exchange(extent, extent * type.shape[dim]);
  }
  return {type.dtype, type.shape, strides};
}

// A node of its own, since two inputs may hold one value now and differ later.
Lazy placeholder_for(const Lazy& value) {
  return emit("stablehlo.optimization_barrier", value, value.dtype(), value.shape());
}

graph::Undo saved_generators(const graph::Graph& step, const at::Generator& usual) {
  graph::Undo undo;
  undo.save(usual);
  for (const graph::Node& node : step.nodes) {
    for (const graph::Argument& argument : node.arguments) {
      if (argument.constant.isGenerator()) undo.save(argument.constant.toGenerator());
    }
  }
  return undo;
}

void lower_node(const graph::Graph& step, const graph::Node& node, torch::jit::Stack& stack) {
  xla_thread().draft->node = &node;
  graph::call_operator(step, node, stack);
  // This operator falls apart above the device, which cannot tell its number from a constant.
  if (node.stage == graph::Stage::update && node.name() == "scalar_tensor") {
    const at::Tensor& result = stack.back().toTensor();
    if (node.find("s")->number) write(result, rate_input("s", 0, result.scalar_type()));
  }
}

}  // namespace

FunctionReplay::FunctionReplay(const graph::Graph& graph, const graph::Bindings& bindings,
                               at::TensorList inputs, bool& host_has_changed)
    : device_(graph.device.index()), host_has_changed_(host_has_changed) {
  const graph::Undo generators = saved_generators(graph, bindings.generator);
  const int64_t earlier_nodes = std::exchange(xla_thread().new_nodes, 0);
  const auto restore = c10::make_scope_exit([&] {
    generators.restore();
    xla_thread().new_nodes = earlier_nodes;
  });
  FunctionDraft draft;
  Lazies arguments;
  const std::vector<c10::Storage> storages = take_inputs(graph, bindings, inputs, arguments);
  // The rates become arguments. A lowering looks at them only to see whether the decay is 0.
  std::vector<double> numbers;
  numbers.reserve(graph.numbers.size());
  for (const graph::NumberInput& number : graph.numbers) numbers.push_back(number.traced);
  const std::vector<at::Tensor> outputs =
      graph::interpret(graph, storages, numbers, bindings.generator, lower_node);
  take_keys_and_rates(draft, arguments);

  Lazies results;
  const std::vector<graph::InputUse> uses = graph.input_uses();
  auto changed = device_inputs_ | std::views::filter(&DeviceInput::is_changed);
  auto next = changed.begin();
  for (size_t i = 0; i < uses.size(); ++i) {
    if (uses[i] != graph::InputUse::changed || storages[i].nbytes() == 0) continue;
    results.push_back(read(view_like(next->whole, storages[i])));
    ++next;
  }
  take_outputs(graph, outputs, results);
  has_fault_ = draft.faults.code.defined();
  if (has_fault_) results.push_back(draft.faults.code);

  uint32_t depth = 0;
  for (const Lazy& result : results) depth = std::max(depth, result.node()->depth);
  if (!is_too_large(xla_thread().new_nodes, depth)) function_ = make_function(arguments, results);
  if (!function_) throw NotAFunction("it is too large for one program");
}

std::vector<c10::Storage> FunctionReplay::take_inputs(const graph::Graph& graph,
                                                      const graph::Bindings& bindings,
                                                      at::TensorList inputs, Lazies& arguments) {
  const std::vector<graph::InputUse> uses = graph.input_uses();
  std::vector<c10::Storage> storages(uses.size());
  for (size_t i = 0; i < uses.size(); ++i) {
    if (uses[i] == graph::InputUse::none) continue;
    const graph::Input& input = graph.inputs[i];
    const auto [bytes, device] = graph.blocks[graph.block(input.operand)];
    if (device.is_cpu()) {
      take_host_input(input, storages[i] = bindings.storages[i]);
      continue;
    }
    storages[i] = new_storage(device_, bytes);
    if (bytes == 0) continue;
    if (input.role == graph::InputRole::user) {
      user_inputs_.push_back(i);
      write(input.operand.type.over(storages[i]),
            arguments.emplace_back(placeholder_for(read(inputs[i]))));
      continue;
    }
    // It is taken in the form in which it is held, so that a run need not convert it.
    auto [value, order] = cell_of(bindings.storages[i]).contents();
    const ScalarType dtype = input.operand.type.dtype;
    const bool is_whole = value.defined() && std::cmp_equal(bytes_of(value.type()), bytes);
    const LazyType type =
        is_whole ? value.type()
                 : LazyType{dtype, {static_cast<int64_t>(bytes / c10::elementSize(dtype))}};
    if (!is_whole) order.clear();
    const at::Tensor whole = whole_view(type, order).over(bindings.storages[i]);
    cell_of(storages[i]).set({arguments.emplace_back(placeholder_for(read(whole))), order});
    device_inputs_.push_back({whole, type, order, uses[i] == graph::InputUse::changed});
  }
  return storages;
}

void FunctionReplay::take_host_input(const graph::Input& input, const c10::Storage& storage) {
  if (input.role == graph::InputRole::constant) return;
  if (host_has_changed_ || storage.nbytes() > kMostHostBytes) {
    throw NotAFunction(concat("it reads a tensor on the CPU that ",
                              host_has_changed_ ? "changes" : "is large",
                              "; keep that tensor on the device"));
  }
  host_inputs_.push_back({storage, std::string(bytes_in(storage))});
}

void FunctionReplay::take_keys_and_rates(const FunctionDraft& draft, Lazies& arguments) {
  for (const FunctionDraft::DrawnKey& drawn : draft.keys) {
    arguments.insert(arguments.end(), {drawn.key.low, drawn.key.high});
    generators_.push_back(drawn.generator);
  }
  for (const FunctionDraft::RateArgument& rate : draft.rates) {
    arguments.push_back(rate.input);
    rates_.push_back({rate.number, rate.formula, rate.input.dtype()});
  }
}

void FunctionReplay::take_outputs(const graph::Graph& graph, at::TensorList outputs,
                                  Lazies& results) {
  std::unordered_map<graph::BlockId, size_t> places;
  for (size_t i = 0; i < outputs.size(); ++i) {
    ReplayOutput& output = outputs_.emplace_back(ReplayOutput{graph.outputs[i].type});
    if (!outputs[i].defined()) continue;
    const auto [place, is_new] = places.emplace(graph.block(graph.outputs[i]), blocks_.size());
    output.block = place->second;
    if (!is_new) continue;
    const auto& [value, order] = cell_of(outputs[i]).contents();
    blocks_.push_back({outputs[i].storage().nbytes(), order, value.defined()});
    if (value.defined()) results.push_back(value);
  }
}

bool FunctionReplay::is_stale() const {
  const bool has_changed = std::ranges::any_of(
      host_inputs_, [](const HostInput& input) { return bytes_in(input.storage) != input.bytes; });
  host_has_changed_ |= has_changed;
  return has_changed;
}

std::vector<at::Tensor> FunctionReplay::run(at::TensorList inputs,
                                            std::span<const double> numbers) {
  const GraphLock lock(graph_mutex());
  xla_thread().source = "the captured step";
  Lazies arguments;
  arguments.reserve(inputs.size() + device_inputs_.size() + 2 * generators_.size() + rates_.size());
  for (const size_t i : user_inputs_) arguments.push_back(read(inputs[i]));
  for (const DeviceInput& input : device_inputs_) {
    const auto& [value, order] = cell_of(input.whole).contents();
    const bool fits = value.defined() && value.type() == input.type && order == input.order;
    arguments.push_back(fits ? value : read(input.whole));
  }
  for (const auto& generator : generators_) {
    const RandomKey key = draw_key(generator);
    arguments.insert(arguments.end(), {key.low, key.high});
  }
  for (const auto& [number, formula, dtype] : rates_) {
    arguments.push_back(
        input(formula != nullptr ? formula(numbers[number]) : numbers[number], dtype));
  }

  c10::SmallVector<c10::Storage, 16> storages;
  {
    Lazies results = call(function_, std::exchange(arguments, {}));
    auto next = results.begin();
    for (const DeviceInput& input : device_inputs_) {
      if (input.is_changed) cell_of(input.whole).set({std::move(*next++), input.order});
    }
    for (const OutputBlock& block : blocks_) {
      storages.push_back(new_storage(device_, block.bytes));
      if (block.has_value) cell_of(storages.back()).set({std::move(*next++), block.order});
    }
    if (has_fault_) record_fault(device_, *next);
  }
  std::vector<at::Tensor> outputs;
  outputs.reserve(outputs_.size());
  for (const auto& [type, block] : outputs_)
    outputs.push_back(block ? type.over(storages[*block]) : at::Tensor());
  PendingGraph::of(device_).bound();
  return outputs;
}

}  // namespace firesteel::detail::xla
