#include "firesteel/formats/onnx/translation.h"

#include <algorithm>

#include "firesteel/core/tensors/host_tensor.h"
#include "firesteel/formats/onnx/builder/onnx_node.h"
#include "firesteel/formats/onnx/guards.h"
#include "firesteel/formats/onnx/layers/layer_rules.h"
#include "firesteel/formats/onnx/math/math_rules.h"
#include "firesteel/formats/onnx/onnx_file.h"
#include "firesteel/formats/onnx/scalar_rules.h"
#include "firesteel/formats/onnx/shapes/shape_rules.h"
#include "firesteel/graph/rewrite/plain_calls.h"

namespace firesteel::detail::onnx {
namespace {

using graph::ModelBody;
using graph::ModelNode;
using graph::NodeKind;
using graph::Slot;

const OnnxRule* rule_for(const c10::OperatorHandle& op) {
  static const RuleTable table = [] {
    RuleTable rules;
    add_shape_rules(rules);
    add_math_rules(rules);
    add_layer_rules(rules);
    return rules;
  }();
  return table.find(op.operator_name());
}

bool is_needed(const ModelNode& node, const std::vector<bool>& is_read) {
  if (node.op && is_assertion(*node.op)) return true;
  return std::ranges::any_of(node.results,
                             [&](Slot slot) { return slot != graph::kNoSlot && is_read[slot]; });
}

std::vector<bool> slots_read_in(const ModelBody& body) {
  std::vector<bool> is_read(body.slot_count);
  const auto read = [&](const std::vector<graph::ModelArgument>& arguments) {
    for (const auto& argument : arguments)
      argument.for_each_slot([&](Slot s) { is_read[s] = true; });
  };
  read(body.outputs);
  for (size_t i = body.nodes.size(); i-- > 0;) {
    if (is_needed(body.nodes[i], is_read)) read(body.nodes[i].arguments);
  }
  return is_read;
}

// With lists laid flat.
Wires wires_of(c10::ArrayRef<graph::ModelArgument> arguments, const Wires& slots) {
  Wires wires;
  for (const graph::ModelArgument& argument : arguments) {
    if (argument.kind != graph::ModelArgument::Kind::list)
      wires.push_back(wire_of(argument, slots));
    for (const graph::ModelArgument& item : argument.items) wires.push_back(wire_of(item, slots));
  }
  return wires;
}

Wires chained(Wires first, const Wires& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// Before any rule runs, since one may refuse a step on the way there, for a lesser reason.
void refuse_complex(const graph::ModelGraph& graph, const ModelNode& node, const ModelBody& body) {
  const auto check = [&](Slot slot) {
    if (slot != graph::kNoSlot && isComplexType(body.types[slot].dtype))
      refuse(graph.describe(node), ": ONNX has no operators for complex numbers");
  };
  for (const graph::ModelArgument& argument : node.arguments) argument.for_each_slot(check);
  std::ranges::for_each(node.results, check);
}

Wire with_type(const Wire& wire, const graph::SlotType& type) {
  if (type.kind == graph::SlotType::Kind::none) return {};
  if (!wire) refuse("one of its results is used, and its rule does not give it");
  const Ints sizes = sizes_in(type);
  const auto agree = [](int64_t a, int64_t b) { return a == b || a == kDynamic || b == kDynamic; };
  if (wire.has_rank() && !std::ranges::equal(wire.sizes(), sizes, agree)) {
    refuse("its rule gives the shape ", at::IntArrayRef(wire.sizes()), " in place of ",
           at::IntArrayRef(sizes));
  }
  return cast(wire.with_sizes(sizes), dtype_in(type));
}

class BodyTranslator {
 public:
  explicit BodyTranslator(const graph::ModelGraph& graph) : graph_(graph) {}

  Wires run(const ModelBody& body, Wires slots, RunGuards guards = {}) {
    slots.resize(body.slot_count);
    const std::vector<bool> is_read = slots_read_in(body);
    for (const ModelNode& node : body.nodes) {
      if (is_needed(node, is_read)) refuse_complex(graph_, node, body);
    }
    for (const ModelNode& node : body.nodes) {
      if (!is_needed(node, is_read)) continue;
      try {
        const OpCall call(node, body, slots, is_read);
        if (node.op && is_assertion(*node.op)) {
          guards.require_call(call);
          continue;
        }
        Wires results = results_of(node, call, slots);
        results.resize(node.results.size());
        for (size_t i = 0; i < results.size(); ++i) {
          if (call.is_used(i))
            slots[node.results[i]] = with_type(results[i], body.types[node.results[i]]);
        }
      } catch (const std::exception& error) {
        if (std::exchange(has_placed_error_, true)) throw;  // By a node of a nested graph.
        refuse(graph_.describe(node), ": ", message_of(error));
      }
    }
    Wires outputs = wires_of(body.outputs, slots);
    for (Wire& output : outputs) output = guards.after(output);
    return outputs;
  }

 private:
  Wires results_of(const ModelNode& node, const OpCall& call, const Wires& slots) {
    const auto list = [&](size_t index) { return wires_of(node.arguments[index], slots); };
    switch (node.kind) {
      case NodeKind::call:
        if (const OnnxRule* rule = rule_for(*node.op)) return (*rule)(call);
        refuse("this operator has no rule for ONNX");
      case NodeKind::scalar:
        return {compute_scalar(node.function, wires_of(node.arguments, slots))};
      case NodeKind::cond:
        return branch(node, list(0)[0], list(1));
      case NodeKind::while_loop:
        return loop(node, list(0), list(1));
      case NodeKind::map:
        return scan(node.bodies[0], {}, list(0), list(1));
      case NodeKind::scan:
        return scan(node.bodies[0], list(0), list(1), list(2));
      default:
        refuse("ONNX has no such region");
    }
  }

  // ONNX has no None, so it gets a number that nothing reads.
  Wires run_inner(const ModelBody& body, Wires inputs) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i]) inputs[i] = inputs[i].with_sizes(sizes_in(body.types[i]));
    }
    Wires outputs = run(body, std::move(inputs));
    for (Wire& output : outputs) output = output ? output : integer(0);
    return outputs;
  }

  Wires branch(const ModelNode& node, const Wire& predicate, const Wires& operands) {
    const auto side = [&](const ModelBody& body) {
      return nested({}, [&](const Wires&) { return run_inner(body, operands); });
    };
    return op_results(
        "If", {truth_of(predicate)}, node.bodies[0].outputs.size(),
        {{"then_branch", side(node.bodies[0])}, {"else_branch", side(node.bodies[1])}});
  }

  // A Loop's body takes the number of its pass, whether to go on, and what is carried.
  Wires loop(const ModelNode& node, const Wires& carried, const Wires& others) {
    const auto goes_on = [&](const Wires& state) {
      return truth_of(run_inner(node.bodies[0], chained(state, others)).at(0));
    };
    const Wire starts = goes_on(carried);
    const NestedGraph body =
        nested(chained({integer(0), starts}, carried), [&](const Wires& given) {
          const Wires next =
              run_inner(node.bodies[1], chained({given.begin() + 2, given.end()}, others));
          return chained({goes_on(next)}, next);
        });
    return op_results("Loop", chained({Wire(), starts}, carried), carried.size(), {{"body", body}});
  }

  Wires scan(const ModelBody& step, const Wires& carried, const Wires& mapped,
             const Wires& others) {
    const Wires start = chained({size_of(mapped.at(0), 0), constant(true, at::kBool)}, carried);
    const NestedGraph body = nested(start, [&](const Wires& given) {
      Wires inputs(given.begin() + 2, given.end());
      for (const Wire& rows : mapped) inputs.push_back(select(rows, 0, given[0]));
      return chained({given[1]}, run_inner(step, chained(inputs, others)));
    });
    return op_results("Loop", start, step.outputs.size(), {{"body", body}});
  }

  const graph::ModelGraph& graph_;
  bool has_placed_error_ = false;
};

// Rules may look at the values of a small tensor that the forward pass spells out.
Wire wire_of_weight(const graph::ModelWeight& listed, const at::Tensor& values) {
  constexpr int64_t kMostSpelledOut = 64;
  if (!values.defined()) return {};
  if (listed.role == graph::ModelWeight::Role::constant && values.numel() <= kMostSpelledOut &&
      values.layout() == at::kStrided) {
    return constant(values);
  }
  return weight(listed.name.empty() ? "weight" : listed.name, values);
}

class AxisNames {
 public:
  explicit AxisNames(const graph::ModelGraph& graph) : graph_(graph) {}

  // Only an input gives its name to a symbol, since other sizes may share one by chance.
  std::vector<std::string> of(const std::string& port, const graph::SlotType& type, bool is_input) {
    std::vector<std::string> axes;
    if (type.kind != graph::SlotType::Kind::tensor) return axes;
    for (const graph::SlotSize& size : type.sizes) {
      const std::string own = detail::concat(port, "_dim", axes.size());
      if (size.symbol && is_input && !by_symbol_.contains(*size.symbol)) {
        const std::string& given = graph_.symbols[*size.symbol].name;
        by_symbol_[*size.symbol] = names_.take(given.empty() ? own : given);
      }
      const auto found = size.symbol ? by_symbol_.find(*size.symbol) : by_symbol_.end();
      axes.push_back(found == by_symbol_.end() ? names_.take(own) : found->second);
    }
    return axes;
  }

 private:
  const graph::ModelGraph& graph_;
  std::map<size_t, std::string> by_symbol_;
  UniqueNames names_;
};

}  // namespace

bool has_rule(const c10::OperatorHandle& op) {
  if (is_assertion(op) || rule_for(op) != nullptr) return true;
  if (graph::is_rewritten_away(op)) return true;
  const std::optional<c10::OperatorHandle> plain = graph::plain_form(op);
  return plain && rule_for(*plain) != nullptr;
}

OnnxGraph translate(const graph::BoundGraph& model) {
  const graph::ModelGraph& graph = model.graph;
  const ModelBody& body = graph.body;
  Wires slots(body.input_count);
  std::map<TensorIdentity, Wire> tied;
  for (size_t i = 0; i < graph.weights.size(); ++i) {
    const Wire own = wire_of_weight(graph.weights[i], model.weights[i]);
    if (own)
      slots[graph.weights[i].slot] = tied.emplace(identity_of(model.weights[i]), own).first->second;
  }

  OnnxGraph result;
  AxisNames axes(graph);
  Wires inputs;
  for (const graph::ModelPort& port : graph.inputs) {
    const graph::SlotType& type = body.types[port.value.slot];
    inputs.push_back(slots[port.value.slot] = placeholder(dtype_in(type), sizes_in(type)));
    result.inputs.push_back({port.name, inputs.back(), axes.of(port.name, type, true)});
  }
  RunGuards guards;
  guards.require_inputs(graph, inputs);

  const Wires outputs = BodyTranslator(graph).run(body, std::move(slots), guards);
  for (const graph::ModelPort& port : graph.outputs) {
    const bool is_computed = port.value.kind == graph::ModelArgument::Kind::slot;
    const graph::ModelArgument& source = is_computed ? body.outputs[port.value.slot] : port.value;
    const Wire wire = is_computed ? outputs[port.value.slot] : wire_of(source, {});
    if (!wire) continue;
    result.outputs.push_back({port.name, wire});
    if (source.kind == graph::ModelArgument::Kind::slot)
      result.outputs.back().axes = axes.of(port.name, body.types[source.slot], false);
  }
  if (result.outputs.empty()) refuse("the model returns no tensor");
  return result;
}

}  // namespace firesteel::detail::onnx
