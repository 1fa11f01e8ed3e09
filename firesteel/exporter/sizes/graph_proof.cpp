#include "firesteel/exporter/sizes/graph_proof.h"

#include <algorithm>
#include <map>

#include "firesteel/core/refusal.h"
#include "firesteel/exporter/sizes/size_formula.h"

namespace firesteel::detail::exporting {
namespace {

using graph::SlotType;

// Collects what each slot holds in several runs. The first run gives the ranks and the examples.
class TypeObserver {
 public:
  TypeObserver(graph::BoundGraph& model, const InputSpace& space)
      : model_(model),
        types_(model.graph.body.types),
        seen_(model.graph.body.slot_count),
        axes_(space.axes.size()) {
    types_.resize(seen_.size());
    model.graph.symbols = space.axes;
  }

  NodeObserver begin_run(const AxisSizes& sizes, const graph::ModelValues& inputs) {
    ++runs_;
    for (size_t i = 0; i < sizes.size(); ++i) axes_[i].push_back(sizes[i]);
    const graph::ModelGraph& graph = model_.graph;
    for (size_t i = 0; i < inputs.size(); ++i) see(graph.inputs[i].value.slot, inputs[i]);
    for (size_t i = 0; i < graph.weights.size(); ++i) see(graph.weights[i].slot, model_.weights[i]);
    return [this](const graph::ModelNode& node, const graph::ModelValues& slots) {
      for (const Slot slot : node.results) {
        if (slot == graph::kNoSlot) continue;
        see(slot, slots[slot]);
        if (runs_ == 1) types_[slot].is_alias = is_alias_in(node, slot, slots);
      }
    };
  }

  void name_sizes(const InputSpace& space) {
    for (Slot slot = 0; slot < seen_.size(); ++slot) {
      for (size_t dim = 0; dim < seen_[slot].size(); ++dim)
        types_[slot].sizes[dim].symbol = symbol_of(seen_[slot][dim]);
    }
    for (size_t i = 0; i < space.dims.size(); ++i) {
      std::vector<graph::SlotSize>& sizes = types_[model_.graph.inputs[i].value.slot].sizes;
      for (size_t dim = 0; dim < sizes.size(); ++dim) sizes[dim].symbol = space.dims[i][dim];
    }
  }

 private:
  // A run in which `squeeze` has given a tensor another rank says nothing of its sizes.
  static constexpr int64_t kUnseen = std::numeric_limits<int64_t>::min();

  void see(Slot slot, const c10::IValue& value) {
    std::vector<int64_t> sizes;
    SlotType type{value.isDouble() ? SlotType::Kind::real : SlotType::Kind::none};
    if (value.isInt()) {
      type.kind = SlotType::Kind::integer;
      sizes = {value.toInt()};
    } else if (value.isTensor() && value.toTensor().defined()) {
      const at::Tensor& tensor = value.toTensor();
      type = {SlotType::Kind::tensor, tensor.scalar_type(), {}, tensor.requires_grad()};
      sizes = tensor.sizes().vec();
    }
    if (runs_ == 1) {
      for (const int64_t size : sizes) type.sizes.push_back({size});
      types_[slot] = std::move(type);
      seen_[slot].resize(sizes.size());
    }
    for (size_t dim = 0; dim < seen_[slot].size(); ++dim)
      seen_[slot][dim].push_back(sizes.size() == seen_[slot].size() ? sizes[dim] : kUnseen);
  }

  std::optional<size_t> symbol_of(const Series& seen) {
    const auto agrees = [](int64_t one, int64_t other) { return one == kUnseen || one == other; };
    if (std::ranges::equal(seen, Series(seen.size(), seen[0]), agrees)) return {};
    for (size_t axis = 0; axis < axes_.size(); ++axis) {
      if (std::ranges::equal(seen, axes_[axis], agrees)) return axis;
    }
    std::vector<graph::SizeSymbol>& symbols = model_.graph.symbols;
    const auto [known, is_new] = symbols_.try_emplace(seen, symbols.size());
    if (is_new) symbols.push_back({.range = {}});
    return known->second;
  }

  graph::BoundGraph& model_;
  std::vector<SlotType>& types_;
  std::vector<std::vector<Series>> seen_;  // By slot and dimension.
  std::vector<Series> axes_;
  std::map<Series, size_t> symbols_;
  size_t runs_ = 0;
};

void describe_port(graph::ModelPort& port, const SlotType& type, const graph::ModelGraph& graph) {
  port.dtype = type.dtype;
  for (const auto& [example, symbol] : type.sizes)
    port.sizes.push_back(symbol ? graph.symbols[*symbol].range
                                : graph::SizeRange{example, example});
}

// A size that is the same at both ends of each axis, and in the proofs, is taken to be fixed.
bool is_at_an_end(const Probe& probe, const std::vector<Probe*>& regular) {
  for (size_t axis = 0; axis < probe.sizes.size(); ++axis) {
    const auto size = [&](const Probe* one) { return one->sizes[axis]; };
    if (&probe == *std::ranges::min_element(regular, {}, size)) return true;
    if (&probe == *std::ranges::max_element(regular, {}, size)) return true;
  }
  return false;
}

// Whether a tensor of the probe has a size that none of the earlier runs showed to vary.
bool shows_more(const Probe& probe, const Probe& first, std::vector<uint64_t>& varied) {
  bool is_news = false;
  for (size_t slot = 0; slot < varied.size(); ++slot) {
    const std::vector<int64_t>& sizes = first.trace.tensors[slot].sizes;
    for (size_t dim = 0; dim < sizes.size(); ++dim) {
      const uint64_t bit = uint64_t{1} << dim;
      if (sizes[dim] == probe.trace.tensors[slot].sizes[dim] || (varied[slot] & bit) != 0) continue;
      varied[slot] |= bit;
      is_news = true;
    }
  }
  return is_news;
}

}  // namespace

std::vector<Evidence> prove_graph(graph::BoundGraph& model, ProbeSet& probes) {
  const InputSpace& space = probes.space();
  const c10::Device device = probes.subject().device;
  const std::vector<Probe*> regular = probes.regular();
  std::vector<const Probe*> order(regular.begin(), regular.end());
  for (const Probe& probe : probes.all()) {
    if (std::ranges::count(regular, &probe) == 0) order.push_back(&probe);
  }

  TypeObserver types(model, space);
  std::vector<Evidence> all;
  std::vector<uint64_t> varied(regular[0]->trace.tensors.size());
  for (size_t i = 0; i < order.size(); ++i) {
    const Probe& probe = *order[i];
    const bool is_regular = i < regular.size();
    const bool is_compared =
        i == 0 || !is_regular || probe.is_for_proof ||
        std::ranges::any_of(probe.sizes, [](int64_t size) { return size <= 1; });
    const bool is_news = is_regular && shows_more(probe, *regular[0], varied);
    if (!is_compared && !is_news && !is_at_an_end(probe, regular)) continue;

    const std::vector<at::Tensor> inputs = space.inputs(probe.sizes, probe.values);
    Evidence evidence{{inputs.begin(), inputs.end()}};
    const NodeObserver observer = types.begin_run(probe.sizes, evidence.inputs);
    const at::AutoGradMode mode(i == 0 && probes.subject().is_for_training);
    if (!is_compared) {
      run_graph(model, evidence.inputs, device, observer);
      continue;
    }
    const std::vector<at::Tensor> outputs = probes.trace(probe.sizes, probe.values).outputs;
    evidence.outputs.assign(outputs.begin(), outputs.end());
    evidence.complaint =
        !probe.difference.empty()
            ? probe.difference
            : concat("with ", space.describe(probe.sizes), ", the model's results ",
                     "are not those of the operators that it calls. It may compute in ",
                     "plain C++ or on another thread, or keep state between calls");
    if (outputs.size() != model.graph.outputs.size()) refuse(evidence.complaint);
    require_same_results(model, evidence, device, /*is_rewritten=*/false, observer);
    all.push_back(std::move(evidence));
  }
  types.name_sizes(space);

  graph::ModelGraph& graph = model.graph;
  for (graph::ModelPort& port : graph.inputs)
    describe_port(port, graph.body.types[port.value.slot], graph);
  for (graph::ModelPort& port : graph.outputs)
    describe_port(port, graph.body.types[graph.body.outputs[port.value.slot].slot], graph);
  return all;
}

}  // namespace firesteel::detail::exporting
