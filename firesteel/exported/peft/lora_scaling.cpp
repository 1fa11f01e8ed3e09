#include "firesteel/exported/peft/lora_scaling.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "firesteel/core/refusal.h"
#include "firesteel/exported/peft/lora_layers.h"

namespace firesteel::detail {
namespace {

using graph::ModelArgument;
using graph::ModelBody;
using graph::ModelNode;
using graph::Slot;

bool is_among(const ModelNode& node, std::initializer_list<std::string_view> operators) {
  return std::ranges::any_of(operators, [&](std::string_view name) { return node.is(name); });
}

bool reads_only_sizes(const ModelNode& node) {
  return node.kind == graph::NodeKind::scalar ||
         is_among(node, {"aten::_assert_tensor_metadata", "aten::sym_size", "aten::sym_numel",
                         "aten::_assert_scalar"});
}

// What lies between the second factor and the scaling, before and after `run_decompositions`.
bool is_part_of_product(const ModelNode& node) {
  return is_among(node, {"aten::linear",      "aten::conv1d", "aten::conv2d",       "aten::conv3d",
                         "aten::convolution", "aten::matmul", "aten::mm",           "aten::bmm",
                         "aten::addmm",       "aten::mul",    "aten::numpy_T",      "aten::t",
                         "aten::permute",     "aten::view",   "aten::_unsafe_view", "aten::reshape",
                         "aten::expand",      "aten::to",     "aten::_to_copy",     "aten::detach",
                         "aten::alias",       "aten::clone"});
}

std::optional<double> constant_factor(const ModelNode& node) {
  if (!node.is("aten::mul")) return std::nullopt;
  for (const ModelArgument& argument : node.arguments) {
    if (const auto number = argument.number()) return number;
  }
  return std::nullopt;
}

// Follows each second factor through the graph, to the constant that its product is multiplied by.
class ScalingReader {
 public:
  struct Factor {
    std::string layer;
    const void* tensor;
  };
  using Carriers = std::map<Slot, Factor>;

  explicit ScalingReader(const graph::ModelGraph& graph) : graph_(graph) {}

  void read(const ModelBody& body, Carriers carriers) {
    for (const ModelNode& node : body.nodes) {
      for (const ModelBody& inner : node.bodies) read(inner, passed_to(node, inner, carriers));
      if (!node.bodies.empty() || reads_only_sizes(node)) continue;
      const Factor* factor = nullptr;
      for (const ModelArgument& argument : node.arguments) {
        argument.for_each_slot([&](Slot slot) {
          if (const auto found = carriers.find(slot); found != carriers.end())
            factor = &found->second;
        });
      }
      if (factor == nullptr) continue;
      if (const auto scaling = constant_factor(node)) {
        note(*factor, *scaling);
      } else if (is_part_of_product(node)) {
        for (const Slot result : node.results) carriers.emplace(result, *factor);
      } else {
        refuse("expected a constant scaling of the LoRA of ", in_quotes(factor->layer), ", got ",
               graph_.describe(node));
      }
    }
  }

  LoraUses uses;

 private:
  static Carriers passed_to(const ModelNode& node, const ModelBody& inner, const Carriers& outer) {
    Carriers passed;
    Slot input = 0;
    for (const ModelArgument* operand : node.operands_of(inner)) {
      if (operand->kind == ModelArgument::Kind::slot && outer.contains(operand->slot))
        passed.emplace(input, outer.at(operand->slot));
      ++input;
    }
    return passed;
  }

  void note(const Factor& factor, double scaling) {
    const double first = uses.emplace(factor.tensor, LoraUse{scaling}).first->second.scaling;
    if (first != scaling || !std::isfinite(scaling)) {
      refuse("expected one scaling of the LoRA of ", in_quotes(factor.layer), ", got ", first,
             " and ", scaling);
    }
  }

  const graph::ModelGraph& graph_;
};

// A variant such as aLoRA or QALoRA has the usual weights, and does more in the layer's `forward`.
void require_plain_step(const graph::ModelGraph& graph, const ModelNode& node) {
  if (reads_only_sizes(node) || is_part_of_product(node) || !node.bodies.empty() ||
      is_among(node, {"aten::add", "aten::embedding", "aten::lift_fresh_copy", "aten::detach_"}))
    return;
  refuse("expected plain LoRA or DoRA, got a variant that calls ", graph.describe(node));
}

}  // namespace

LoraUses read_lora_uses(const graph::ModelGraph& graph, const Dict& tensors,
                        const std::string& adapter, const std::string& prefix) {
  ScalingReader::Carriers factors;
  std::map<std::string, const void*> layers;
  std::map<std::string, const void*> dropouts;
  for (const graph::ModelWeight& weight : graph.weights) {
    const auto name = AdapterWeightName::of(weight.name);
    if (!name || !name->is_second_factor() || name->adapter != adapter ||
        !weight.name.starts_with(prefix) || !tensors.contains(weight.name))
      continue;
    const void* tensor = tensors.get<at::Tensor>(weight.name).unsafeGetTensorImpl();
    factors.emplace(weight.slot, ScalingReader::Factor{name->layer, tensor});
    layers[name->layer] = dropouts[concat(name->layer, ".lora_dropout.", adapter)] = tensor;
  }
  ScalingReader reader(graph);
  reader.read(graph.body, std::move(factors));
  graph::for_each_node(graph.body, [&](const ModelNode& node) {
    const std::string& owner = graph.layers[node.layer()].name;
    if (layers.contains(owner)) require_plain_step(graph, node);
    const auto dropped = dropouts.find(owner);
    if (dropped == dropouts.end() || !reader.uses.contains(dropped->second) ||
        !is_among(node, {"aten::dropout", "aten::native_dropout"}))
      return;
    reader.uses.at(dropped->second).dropout = node.find("p")->number().value_or(0);
  });
  return std::move(reader.uses);
}

std::vector<std::string> second_factors_in_use(const graph::ModelGraph& graph) {
  std::set<Slot> read;
  for (const ModelNode& node : graph.body.nodes) {
    for (const ModelArgument& argument : node.arguments)
      argument.for_each_slot([&](Slot slot) { read.insert(slot); });
  }
  std::vector<std::string> names;
  for (const graph::ModelWeight& weight : graph.weights) {
    const auto name = AdapterWeightName::of(weight.name);
    if (name && name->is_second_factor() && read.contains(weight.slot))
      names.push_back(weight.name);
  }
  return names;
}

}  // namespace firesteel::detail
