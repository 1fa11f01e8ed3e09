#include "firesteel/graph/rewrite/flat_regions.h"

#include <map>

#include "firesteel/core/refusal.h"
#include "firesteel/graph/rewrite/plain_calls.h"

namespace firesteel::detail::graph {
namespace {

// What is read in place of a slot.
using Substitutes = std::map<Slot, ModelArgument>;

void substitute(std::vector<ModelArgument>& arguments, const Substitutes& substitutes) {
  for_each_read(arguments, [&](ModelArgument& read) {
    const auto found = substitutes.find(read.slot);
    if (found == substitutes.end()) return;
    const ModelArgument::Cast cast = read.cast;
    read = found->second;
    if (read.kind == ModelArgument::Kind::slot) {
      read.cast = cast;
    } else if (cast == ModelArgument::Cast::tensor) {
      read.constant = wrap_number(read.constant.toScalar());
    } else if (cast == ModelArgument::Cast::real) {
      read.constant = read.constant.toScalar().toDouble();
    }
  });
}

// Appends the region's nodes to `body`, and returns its outputs.
std::vector<ModelArgument> append_region(ModelNode& region, ModelBody& body) {
  ModelBody& inner = region.bodies[0];
  Substitutes outer;
  for (const ModelArgument* operand : region.operands_of(inner))
    outer.emplace(outer.size(), *operand);
  for (ModelNode& node : inner.nodes) {
    substitute(node.arguments, outer);
    for (Slot& result : node.results) {
      if (result == kNoSlot) continue;
      body.types.push_back(inner.types[result]);
      const auto slot = static_cast<Slot>(body.slot_count++);
      outer[std::exchange(result, slot)] = in_slot(slot);
    }
    body.nodes.push_back(std::move(node));
  }
  substitute(inner.outputs, outer);
  return inner.outputs;
}

}  // namespace

void flatten_regions(const ModelGraph& graph, ModelBody& body) {
  Substitutes results;
  for (ModelNode& node : std::exchange(body.nodes, {})) {
    substitute(node.arguments, results);
    if (node.kind == NodeKind::autocast &&
        (node.arguments[2].kind != ModelArgument::Kind::constant ||
         is_true(node.arguments[2].constant))) {
      refuse(graph.describe(node), ": it turns autocast on, and ONNX has no autocast. Cast the ",
             "tensors in that region yourself, or turn it off for the export");
    }
    for (ModelBody& inner : node.bodies) flatten_regions(graph, inner);
    if (node.kind != NodeKind::grad_mode && node.kind != NodeKind::autocast &&
        node.kind != NodeKind::subgraph) {
      body.nodes.push_back(std::move(node));
      continue;
    }
    const std::vector<ModelArgument> outputs = append_region(node, body);
    for (size_t i = 0; i < node.results.size(); ++i) results[node.results[i]] = outputs.at(i);
  }
  substitute(body.outputs, results);
}

}  // namespace firesteel::detail::graph
