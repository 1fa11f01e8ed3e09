#include "firesteel/backends/xla/runtime/linearization.h"

#include <algorithm>
#include <bit>
#include <ranges>

#include "firesteel/backends/xla/lazy/constants.h"
#include "firesteel/backends/xla/runtime/buffer.h"
#include "firesteel/backends/xla/runtime/replicas.h"

namespace firesteel::detail::xla {
namespace {

uint64_t next_traversal() {
  static uint64_t traversals = 0;
  return ++traversals;
}

}  // namespace

size_t pack_of(ScalarType dtype) {
  if (c10::elementSize(dtype) <= sizeof(int32_t)) return 0;
  return holds_integer(dtype) ? 1 : 2;
}

Linearization::Linearization(LazyList results, LazyList arguments) {
  const uint64_t traversal = next_traversal();
  for (const Lazy& argument : arguments) argument.node()->mark = {.traversal = traversal};
  for (const Lazy& result : results) {
    visit(result.node(), traversal);
    outputs.push_back(result.node());
  }
}

Linearization::Linearization(c10::ArrayRef<Root> roots, DeviceIndex device) {
  const uint64_t traversal = next_traversal();
  for (const Root& root : roots) {
    visit(root.node, traversal);
    ++root.node->mark.references;
  }
  StepList<int64_t> output_at(nodes.size(), -1);
  for (const Root& root : roots) {
    int64_t& output = output_at[root.node->mark.position];
    if (output < 0) {
      output = std::ssize(outputs);
      outputs.push_back(root.node);
      fingerprint.add(root.node->mark.position);
    }
    output_of_root.push_back(output);
  }
  place_outputs(device);
  plan_donation(roots);
  fingerprint.add(replicas);
}

// A host can read only its own parts, so several hosts keep every result whole.
void Linearization::place_outputs(DeviceIndex device) {
  output_in_parts.resize(outputs.size());
  if (replicas == 1 || !replicas_of(device, replicas).is_on_one_host()) return;
  for (size_t i = 0; i < outputs.size(); ++i)
    output_in_parts[i] = is_in_parts(*outputs[i], replicas);
}

void Linearization::visit(const LazyNode* root, uint64_t traversal) {
  c10::SmallVector<std::pair<const LazyNode*, size_t>, 64> stack;
  const auto enter = [&](const LazyNode* node) {
    if (node->mark.traversal == traversal) return;
    node->mark = {.traversal = traversal};
    stack.emplace_back(node, 0);
  };
  enter(root);
  while (!stack.empty()) {
    const auto [node, next] = stack.back();
    if (next < node->operands.size()) {
      ++stack.back().second;
      enter(node->operands[next].node());
      continue;
    }
    stack.pop_back();
    node->mark.position = nodes.size();
    nodes.push_back(node);
    replicas = std::max(replicas, node->split);
    fingerprint.add(node->own_hash + node->operands.size());
    for (const Lazy& operand : node->operands) {
      ++operand.node()->mark.references;
      fingerprint.add(operand.node()->mark.position);
    }
    if (node->kind == LazyNode::LazyKind::buffer) buffers.push_back(node);
    if (node->kind == LazyNode::LazyKind::scalar)
      scalars.at(pack_of(node->type.dtype)).push_back(node);
  }
}

void Linearization::plan_donation(c10::ArrayRef<Root> roots) {
  // A node that is held from outside this graph outlives it, and so does all that it is made of.
  for (const LazyNode* node : std::views::reverse(nodes)) {
    LazyNode::TraversalMark& mark = node->mark;
    mark.escapes = mark.escapes || node->references.load() != mark.references;
    if (!mark.escapes) continue;
    for (const Lazy& operand : node->operands) operand.node()->mark.escapes = true;
  }

  using SerialAndIndex = std::pair<uint64_t, int64_t>;
  StepList<SerialAndIndex> parameters;
  for (const LazyNode* buffer : buffers)
    parameters.emplace_back(serial_of(*buffer), parameters.size());
  std::ranges::sort(parameters);
  donated_to.assign(buffers.size(), -1);
  StepList<bool> taken(outputs.size(), false);
  const bool has_splits = replicas > 1;
  for (size_t i = 0; i < roots.size(); ++i) {
    const auto* const found =
        std::ranges::lower_bound(parameters, roots[i].replaces, {}, &SerialAndIndex::first);
    const size_t output = output_of_root[i];
    if (found == parameters.end() || found->first != roots[i].replaces || taken[output]) continue;
    const int64_t parameter = found->second;
    const LazyNode* const buffer = buffers[parameter];
    if (donated_to[parameter] >= 0 || buffer->type != outputs[output]->type ||
        buffer->split != (output_in_parts[output] ? replicas : 1)) {
      continue;
    }
    if (!has_splits) replicas = std::max(replicas, buffer->payload_as<DeviceBuffer>().replicas());
    donated_to[parameter] = static_cast<int64_t>(output);
    taken[output] = true;
    if (buffer->mark.escapes) kept.push_back(parameter);
  }
  for (const int64_t output : donated_to) fingerprint.add(output);
}

size_t Linearization::parameter_count() const {
  return buffers.size() +
         std::ranges::count_if(scalars, [](const auto& pack) { return !pack.empty(); });
}

std::string Linearization::pack_bytes(size_t pack) const {
  std::string bytes;
  const auto append = [&](auto number) {
    bytes.append(reinterpret_cast<const char*>(&number), sizeof(number));
  };
  for (const LazyNode* scalar : scalars.at(pack)) {
    const int64_t word = scalar->words[0];
    if (pack > 0) {
      append(word);
    } else if (holds_integer(scalar->type.dtype)) {
      append(static_cast<int32_t>(word));
    } else {
      append(static_cast<float>(std::bit_cast<double>(word)));
    }
  }
  return bytes;
}

}  // namespace firesteel::detail::xla
