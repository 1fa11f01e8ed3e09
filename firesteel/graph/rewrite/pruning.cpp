// `remove_unused` and `keep_outputs`.

#include <algorithm>
#include <map>
#include <numeric>

#include "firesteel/graph/rewrite/plain_calls.h"
#include "firesteel/graph/rewrite/rewrites.h"

namespace firesteel::detail::graph {
namespace {

using SlotVisitor = c10::function_ref<void(Slot)>;

void for_each_input(const ModelNode& node, SlotVisitor visit) {
  for (const ModelArgument& argument : node.arguments) argument.for_each_slot(visit);
}

void for_each_result(const ModelNode& node, SlotVisitor visit) {
  for (const Slot slot : node.results) {
    if (slot != kNoSlot) visit(slot);
  }
}

// The schemas of norms do not say that they update their statistics.
void for_each_written(const ModelNode& node, SlotVisitor visit) {
  for (const size_t index : written_arguments(node)) node.arguments[index].for_each_slot(visit);
  for (const char* flag : {"training", "use_input_stats"}) {
    const ModelArgument* trains = node.find(flag);
    if (trains == nullptr || (trains->constant == c10::IValue(false) && !node.mode_switch))
      continue;
    for (const char* name : {"running_mean", "running_var"}) {
      if (const ModelArgument* statistic = node.find(name)) statistic->for_each_slot(visit);
    }
  }
  bool writes_within = false;
  for (const ModelBody& inner : node.bodies) {
    for (const ModelNode& one : inner.nodes)
      for_each_written(one, [&](Slot) { writes_within = true; });
  }
  if (writes_within) for_each_input(node, visit);
}

// An assertion, or a draw that moves the generator on.
bool has_other_effect(const ModelNode& node) {
  if (node.op)
    return node.op->schema().returns().empty() || node.op->hasTag(at::Tag::nondeterministic_seeded);
  return std::ranges::any_of(node.bodies, [](const ModelBody& inner) {
    return std::ranges::any_of(inner.nodes, has_other_effect);
  });
}

// For each slot, the first slot whose memory it may have.
std::vector<Slot> memories_in(const ModelBody& body) {
  std::vector<Slot> memory(body.slot_count);
  std::iota(memory.begin(), memory.end(), 0);
  const auto first_of = [&](Slot slot) {
    while (memory[slot] != slot) slot = memory[slot] = memory[memory[slot]];
    return slot;
  };
  for (const ModelNode& node : body.nodes) {
    for_each_result(node, [&](Slot result) {
      const auto join = [&](Slot other) {
        const Slot a = first_of(result);
        const Slot b = first_of(other);
        memory[std::max(a, b)] = std::min(a, b);
      };
      // A call that is made of others may return a view, whatever its schema says.
      if (!node.bodies.empty()) {
        for_each_input(node, join);
      } else if (node.op && node.op->schema().is_mutable()) {
        for_each_written(node, join);
      } else if (node.viewed_slot() || body.types[result].is_alias ||
                 is_one_of(node,
                           "dropout feature_dropout alpha_dropout feature_alpha_dropout "
                           "type_as _unsafe_view unsafe_chunk unsafe_split")) {
        node.arguments[0].for_each_slot(join);
      }
    });
  }
  for (Slot slot = 0; slot < body.slot_count; ++slot) memory[slot] = first_of(slot);
  return memory;
}

// For each node, whether an output needs it, or a write to a `lasting` input, or a node that
// `stays`.
std::vector<bool> needed_nodes(const ModelBody& body, const std::vector<bool>& lasting,
                               c10::function_ref<bool(const ModelNode&)> stays) {
  const std::vector<Slot> memory = memories_in(body);
  std::vector<bool> is_read(body.slot_count);
  std::vector<bool> is_memory_read(body.slot_count);
  for (Slot slot = 0; slot < lasting.size(); ++slot) {
    if (lasting[slot]) is_memory_read[memory[slot]] = true;
  }
  const auto read = [&](Slot slot) { is_read[slot] = is_memory_read[memory[slot]] = true; };
  for (const ModelArgument& output : body.outputs) output.for_each_slot(read);
  std::vector<bool> needed(body.nodes.size());
  for (size_t i = needed.size(); i-- > 0;) {
    const ModelNode& node = body.nodes[i];
    bool is_wanted = stays(node);
    for_each_result(node, [&](Slot slot) { is_wanted |= is_read[slot]; });
    for_each_written(node, [&](Slot slot) { is_wanted |= is_memory_read[memory[slot]]; });
    needed[i] = is_wanted;
    if (is_wanted) for_each_input(node, read);
  }
  return needed;
}

template <class Item>
void keep_where(std::vector<Item>& items, const std::vector<bool>& is_kept) {
  std::vector<Item> all = std::exchange(items, {});
  for (size_t i = 0; i < all.size(); ++i) {
    if (i >= is_kept.size() || is_kept[i]) items.push_back(std::move(all[i]));
  }
}

// For each index, what it is after `keep_where`.
std::vector<size_t> new_indices(const std::vector<bool>& is_kept) {
  std::vector<size_t> indices(is_kept.size());
  std::exclusive_scan(is_kept.begin(), is_kept.end(), indices.begin(), size_t{0});
  return indices;
}

void remove_dead_nodes(ModelBody& body) {
  keep_where(body.nodes,
             needed_nodes(body, std::vector<bool>(body.input_count, true), has_other_effect));
  for (ModelNode& node : body.nodes) std::ranges::for_each(node.bodies, remove_dead_nodes);
}

// `is_kept` has one for each slot. Nothing reads the others, which are inputs.
void remove_input_slots(ModelGraph& graph, const std::vector<bool>& is_kept) {
  ModelBody& body = graph.body;
  const std::vector<size_t> indices = new_indices(is_kept);
  const auto move = [&](Slot& slot) { slot = slot == kNoSlot ? slot : indices[slot]; };
  const auto move_read = [&](ModelArgument& read) { move(read.slot); };
  for (ModelNode& node : body.nodes) {
    for_each_read(node.arguments, move_read);
    std::ranges::for_each(node.results, move);
  }
  for_each_read(body.outputs, move_read);
  for (ModelWeight& weight : graph.weights) move(weight.slot);
  for (ModelPort& input : graph.inputs) move(input.value.slot);
  for (ModelMutation& mutation : graph.mutations) move(mutation.target);
  keep_where(body.types, is_kept);
  body.input_count -= body.slot_count - body.types.size();
  body.slot_count = body.types.size();
}

class InputPruner {
 public:
  explicit InputPruner(ModelGraph& graph) : graph_(graph), body_(graph.body) {
    for (size_t i = 0; i < graph.inputs.size(); ++i) by_slot_[graph.inputs[i].value.slot] = i;
  }

  void run() {
    find_needed_inputs();
    remove_what_reads_the_rest();
    const std::vector<size_t> indices = new_indices(is_kept_);
    std::erase_if(graph_.conditions, [&](SizeCondition& one) { return !restate(one, indices); });
    std::erase_if(graph_.merged_inputs, [&](const auto& pair) { return !is_kept_[pair.second]; });
    for (auto& pair : graph_.merged_inputs) pair = {indices[pair.first], indices[pair.second]};

    std::vector<bool> is_slot_kept(body_.slot_count, true);
    for (const auto& [slot, input] : by_slot_) is_slot_kept[slot] = is_kept_[input];
    keep_where(graph_.inputs, is_kept_);
    remove_input_slots(graph_, is_slot_kept);
  }

 private:
  std::optional<InputSize> size_read_by(const ModelNode& node) const {
    if (node.function != find_scalar_function("size", 2) ||
        !by_slot_.contains(node.arguments[0].slot) || !node.arguments[1].constant.isInt()) {
      return {};
    }
    return InputSize{by_slot_.at(node.arguments[0].slot), node.arguments[1].constant.toInt()};
  }

  // The same size in an input that is kept.
  std::optional<InputSize> kept_size(const InputSize& size) const {
    if (is_kept_[size.input]) return size;
    const std::vector<SlotSize>& own = body_.types[graph_.inputs[size.input].value.slot].sizes;
    const int64_t axis = size.dim.value_or(0);
    const std::optional<size_t> symbol = own.at(axis < 0 ? axis + own.size() : axis).symbol;
    for (const auto& [slot, input] : by_slot_) {
      const SlotType& type = body_.types[slot];
      if (!symbol || !is_kept_[input] || type.kind != SlotType::Kind::tensor) continue;
      const auto found = std::ranges::find(type.sizes, symbol, &SlotSize::symbol);
      if (found != type.sizes.end()) return InputSize{input, found - type.sizes.begin()};
    }
    return {};
  }

  void find_needed_inputs() {
    std::vector<bool> is_weight(body_.input_count);
    for (const ModelWeight& weight : graph_.weights) is_weight[weight.slot] = true;
    const std::vector<bool> needed =
        needed_nodes(body_, is_weight, [](const ModelNode&) { return false; });
    is_kept_.assign(graph_.inputs.size(), false);
    const auto keep = [&](Slot slot) {
      if (by_slot_.contains(slot)) is_kept_[by_slot_.at(slot)] = true;
    };
    for (const ModelArgument& output : body_.outputs) output.for_each_slot(keep);
    for (const ModelMutation& mutation : graph_.mutations) keep(mutation.target);
    for (size_t i = 0; i < needed.size(); ++i) {
      if (needed[i] && !size_read_by(body_.nodes[i])) for_each_input(body_.nodes[i], keep);
    }
    for (size_t i = 0; i < needed.size(); ++i) {
      const std::optional<InputSize> size = size_read_by(body_.nodes[i]);
      if (needed[i] && size && !kept_size(*size)) is_kept_[size->input] = true;
    }
    // Nothing says which of the two the outputs were computed from.
    for (const auto& [lost, kept] : graph_.merged_inputs) is_kept_[lost] = is_kept_[kept];
  }

  void remove_what_reads_the_rest() {
    std::vector<bool> is_lost(body_.slot_count);
    for (const auto& [slot, input] : by_slot_) is_lost[slot] = !is_kept_[input];
    const std::vector<Slot> memory = memories_in(body_);
    std::vector<bool> is_memory_lost(body_.slot_count);
    std::vector<bool> stays;
    for (ModelNode& node : body_.nodes) {
      const std::optional<InputSize> size = size_read_by(node);
      if (const std::optional<InputSize> same = size ? kept_size(*size) : std::nullopt)
        node.arguments = {graph_.inputs[same->input].value, {.constant = same->dim}};
      bool reads_lost = false;
      for_each_input(node, [&](Slot s) { reads_lost |= is_lost[s] || is_memory_lost[memory[s]]; });
      for_each_result(node, [&](Slot slot) { is_lost[slot] = reads_lost; });
      if (reads_lost) for_each_written(node, [&](Slot s) { is_memory_lost[memory[s]] = true; });
      stays.push_back(!reads_lost);
    }
    keep_where(body_.nodes, stays);
  }

  // False if the condition is about a size that no input has any more.
  bool restate(SizeCondition& condition, const std::vector<size_t>& indices) const {
    for (SizeTerm& term : condition.terms) {
      if (!term.size) continue;
      term.size = kept_size(*term.size);
      if (!term.size) return false;
      term.size->input = indices[term.size->input];
    }
    return true;
  }

  ModelGraph& graph_;
  ModelBody& body_;
  std::map<Slot, size_t> by_slot_;  // Indices of the graph's inputs.
  std::vector<bool> is_kept_;
};

}  // namespace

void remove_unused(BoundGraph& model) {
  ModelGraph& graph = model.graph;
  remove_dead_nodes(graph.body);
  std::vector<bool> is_slot_kept(graph.body.slot_count, true);
  for (const ModelWeight& weight : graph.weights) is_slot_kept[weight.slot] = false;
  const auto keep = [&](Slot slot) { is_slot_kept[slot] = true; };
  for (const ModelWeight& weight : graph.weights) {
    if (weight.role != ModelWeight::Role::constant) keep(weight.slot);
  }
  for (const ModelNode& node : graph.body.nodes) for_each_input(node, keep);
  for (const ModelArgument& output : graph.body.outputs) output.for_each_slot(keep);
  for (const ModelMutation& mutation : graph.mutations) keep(mutation.target);

  std::vector<bool> is_kept;
  is_kept.reserve(graph.weights.size());
  for (const ModelWeight& weight : graph.weights) is_kept.push_back(is_slot_kept[weight.slot]);
  const std::vector<size_t> indices = new_indices(is_kept);
  for (size_t& counter : graph.idle_counters) counter = indices[counter];
  keep_where(graph.weights, is_kept);
  keep_where(model.weights, is_kept);
  remove_input_slots(graph, is_slot_kept);
  refresh_spent_slots(graph.body);
}

void keep_outputs(BoundGraph& model, const std::vector<size_t>& outputs) {
  ModelGraph& graph = model.graph;
  const std::vector<ModelPort> all = std::exchange(graph.outputs, {});
  for (const size_t index : outputs) graph.outputs.push_back(all.at(index));
  graph.signature.result = {};
  drop_unlisted_outputs(graph);
  InputPruner(graph).run();
  remove_unused(model);
}

}  // namespace firesteel::detail::graph
