#include "firesteel/exporter/traced_layers.h"

#include <c10/util/ScopeExit.h>
#include <torch/csrc/jit/api/module.h>

#include <algorithm>
#include <map>

#include "firesteel/checkpoint/modules/module_parts.h"

namespace firesteel::detail::exporting {
namespace {

using graph::LayerId;
using Layers = std::vector<graph::ModelLayer>;

std::string parent_name(const std::string& name) {
  const size_t dot = name.rfind('.');
  return dot == std::string::npos ? "" : name.substr(0, dot);
}

// The calls that follow a mode, other than the norms, and whether each is switched on.
std::vector<std::pair<size_t, bool>> switches_in(const CallTrace& trace) {
  std::vector<std::pair<size_t, bool>> switches;
  for (size_t i = 0; i < trace.calls.size(); ++i) {
    const TracedCall& call = trace.calls[i];
    const std::optional<size_t> flag = mode_argument(call.op);
    if (!flag || call.op.schema().argumentIndexWithName("running_mean")) continue;
    const c10::IValue& value = call.arguments[*flag].constant;
    switches.emplace_back(i, value.isScalar() && value.toScalar().toBool());
  }
  return switches;
}

// For each bit of the layers' numbers, the layers that have it are traced in their other mode. The
// traces in which a switch moves spell its layer. Empty if a mode changes which switches there are.
std::optional<std::vector<LayerId>> find_switch_owners(ProbeSet& probes, const ModuleRef& module,
                                                       const Layers& layers, bool only_libtorchs) {
  const Probe& probe = *probes.regular()[0];
  const auto switches = switches_in(probe.trace);
  std::vector<LayerId> owners(switches.size());
  const auto restore = c10::make_scope_exit(
      [&module, before = evaluating_modules(module)] { set_evaluating_modules(module, before); });
  for (LayerId bit = 1; bit < layers.size() && !switches.empty(); bit *= 2) {
    std::vector<std::string> evaluating;
    for (LayerId id = 0; id < layers.size(); ++id) {
      const bool flips =
          (id & bit) != 0 && (!only_libtorchs || layers[id].type.starts_with("torch::nn::"));
      if (layers[id].was_training == flips) evaluating.push_back(layers[id].name);
    }
    set_evaluating_modules(module, evaluating);
    try {
      const auto flipped = switches_in(probes.trace(probe.sizes, probe.values).trace);
      if (flipped.size() != switches.size()) return {};
      for (size_t i = 0; i < owners.size(); ++i)
        owners[i] |= flipped[i].second != switches[i].second ? bit : 0;
    } catch (const Error&) {
      return {};
    }
  }
  std::ranges::replace_if(owners, [&](LayerId id) { return id >= layers.size(); }, 0);
  return owners;
}

// A parent has a lower number than its children.
LayerId common_layer(const Layers& layers, LayerId a, LayerId b) {
  while (a != b) {
    LayerId& deeper = a > b ? a : b;
    deeper = layers[deeper].parent;
  }
  return a;
}

void fill_calls(graph::ModelGraph& graph, const std::vector<std::optional<LayerId>>& known) {
  std::vector<graph::LayerCall> open;
  uint32_t next_id = 0;
  LayerId before = 0;
  auto after = known.begin();
  for (size_t i = 0; i < known.size(); ++i) {
    after = std::find_if(std::max(after, known.begin() + static_cast<ptrdiff_t>(i)), known.end(),
                         [](const std::optional<LayerId>& one) { return one.has_value(); });
    before = known[i].value_or(before);
    std::vector<LayerId> chain = {
        common_layer(graph.layers, before, after == known.end() ? 0 : after->value_or(0))};
    while (chain.back() != 0) chain.push_back(graph.layers[chain.back()].parent);
    std::ranges::reverse(chain);
    const auto [kept, entered] = std::ranges::mismatch(open, chain, {}, &graph::LayerCall::layer);
    open.erase(kept, open.end());
    for (auto layer = entered; layer != chain.end(); ++layer) open.push_back({*layer, next_id++});
    graph.body.nodes[i].calls = open;
  }
}

}  // namespace

void add_layers(graph::ModelGraph& graph, const std::optional<ModuleRef>& module) {
  std::map<std::string, LayerId> ids;
  const auto add = [&](const std::string& name, std::string type, bool is_training) {
    graph.layers.push_back({name, ids[parent_name(name)], std::move(type), is_training});
    ids[name] = graph.layers.size() - 1;
  };
  if (!module) {
    add("", "function", false);
  } else if (const torch::nn::Module* root = module->module()) {
    add("", root->name(), root->is_training());
    for (const auto& child : root->named_modules("", /*include_self=*/false))
      add(child.key(), child.value()->name(), child.value()->is_training());
  } else {
    for (const auto& [name, child] : module->script()->named_modules())
      add(name, child.type()->str(), child.hasattr("training") && child.is_training());
  }
  for (graph::ModelWeight& weight : graph.weights) weight.layer = ids[parent_name(weight.name)];
}

void place_nodes(Generalized& made, ProbeSet& probes, const ModuleRef& module) {
  graph::ModelGraph& graph = made.model.graph;
  std::vector<std::optional<LayerId>> known(graph.body.nodes.size());
  for (size_t i = 0; i < known.size(); ++i) {
    for (const graph::ModelArgument& argument : graph.body.nodes[i].arguments) {
      // The weights are the first slots.
      argument.for_each_slot([&](Slot slot) {
        if (!known[i] && slot < probes.subject().weights.size())
          known[i] = graph.weights[slot].layer;
      });
    }
  }
  auto owners = find_switch_owners(probes, module, graph.layers, /*only_libtorchs=*/false);
  if (!owners) owners = find_switch_owners(probes, module, graph.layers, /*only_libtorchs=*/true);
  const auto switches = switches_in(probes.regular()[0]->trace);
  for (size_t i = 0; i < switches.size(); ++i)
    known[made.call_nodes[switches[i].first]] = owners ? (*owners)[i] : 0;
  fill_calls(graph, known);
}

}  // namespace firesteel::detail::exporting
