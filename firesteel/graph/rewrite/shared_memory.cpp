#include "firesteel/graph/rewrite/shared_memory.h"

#include <algorithm>

#include "firesteel/core/refusal.h"
#include "firesteel/graph/rewrite/plain_calls.h"

namespace firesteel::detail::graph {
namespace {

// The views that one call undoes.
constexpr std::string_view kScattered = "select slice diagonal";
constexpr std::string_view kOwnInverse =
    "alias detach lift_fresh t transpose swapaxes swapdims mT numpy_T";
constexpr std::string_view kReshaping =
    "reshape reshape_as flatten unflatten ravel squeeze unsqueeze";

bool has_inverse(const ModelNode& view) {
  return is_one_of(view, kScattered) || is_one_of(view, kOwnInverse) || is_one_of(view, kReshaping);
}

}  // namespace

SharedMemory::SharedMemory(ModelBody& body, std::vector<SizeSymbol>& symbols)
    : body_(body), symbols_(symbols) {
  for (Slot slot = 0; slot < body.slot_count; ++slot) {
    names_.push_back(slot);
    tensors_by_name_.push_back(slot);
    tensors_.push_back({.value = slot, .base = slot});
  }
}

Slot SharedMemory::append(ModelNode node, SlotType type) {
  const auto slot = static_cast<Slot>(body_.slot_count++);
  type.is_alias = false;
  body_.types.push_back(std::move(type));
  if (node.results.empty()) node.results = {slot};
  if (place_ != nullptr) {
    node.calls = place_->calls;
    node.python = place_->python;
  }
  body_.nodes.push_back(std::move(node));
  return slot;
}

Slot SharedMemory::append_integer(const std::string& function_name,
                                  std::vector<ModelArgument> arguments) {
  const ScalarFunction function = find_scalar_function(function_name, arguments.size());
  symbols_.emplace_back();
  return append({.kind = NodeKind::scalar,
                 .name = function_name,
                 .function = function,
                 .arguments = std::move(arguments)},
                {.kind = SlotType::Kind::integer, .sizes = {{.symbol = symbols_.size() - 1}}});
}

void SharedMemory::add_name(Slot slot, Slot of) { names_[slot] = names_[of]; }

void SharedMemory::add_view(Slot slot, Slot of, size_t result) {
  const size_t parent = tensor_of(of);
  const size_t base = tensors_[parent].base;
  tensors_by_name_[names_[slot]] = tensors_.size();
  tensors_.push_back({body_.nodes.back().results[result], base, parent, body_.nodes.size() - 1,
                      result, tensors_[base].version});
}

Slot SharedMemory::base_of(Slot slot) const {
  return static_cast<Slot>(tensors_[tensor_of(slot)].base);
}

Slot SharedMemory::read(Slot slot) {
  return slot < names_.size() ? current(tensor_of(slot)) : slot;
}

Slot SharedMemory::current(size_t tensor) {
  const uint64_t version = tensors_[tensors_[tensor].base].version;
  std::vector<size_t> stale;
  for (size_t at = tensor; tensors_[at].version != version; at = tensors_[at].parent)
    stale.push_back(at);
  for (size_t i = stale.size(); i-- > 0;) {
    KnownTensor& view = tensors_[stale[i]];
    view.value = repeat_view(stale[i], tensors_[view.parent].value, body_.types[view.value].dtype);
    view.version = version;
  }
  return tensors_[tensor].value;
}

Slot SharedMemory::end_of_part(size_t node, size_t result) {
  std::vector<Slot>& ends = ends_of_parts_[node];
  while (ends.size() <= result) {
    const Slot part = body_.nodes[node].results[ends.size()];
    const Slot size = append_integer("sym_size", {in_slot(part), *body_.nodes[node].find("dim")});
    ends.push_back(ends.empty() ? size
                                : append_integer("add", {in_slot(ends.back()), in_slot(size)}));
  }
  return ends[result];
}

// One of many parts becomes a view on its own, so that a write to it costs no more than one.
void SharedMemory::single_out(size_t view) {
  KnownTensor& part = tensors_[view];
  const ModelNode& whole = body_.nodes[part.node];
  const bool selects = whole.is("aten::unbind");
  if (!selects && (!is_one_of(whole, "split split_with_sizes chunk") ||
                   std::ranges::count(whole.results, kNoSlot) > 0)) {
    return;
  }
  std::vector<ModelArgument> arguments = {whole.arguments[0], *whole.find("dim")};
  if (selects) {
    arguments.push_back({.constant = static_cast<int64_t>(part.result)});
  } else {
    arguments.push_back(part.result == 0 ? ModelArgument{.constant = 0}
                                         : in_slot(end_of_part(part.node, part.result - 1)));
    arguments.push_back(in_slot(end_of_part(part.node, part.result)));
  }
  append(selects ? call_of("select", "int", arguments) : call_of("slice", "Tensor", arguments),
         body_.types[part.value]);
  part.node = body_.nodes.size() - 1;
  part.result = 0;
}

Slot SharedMemory::repeat_view(size_t view, Slot of, c10::ScalarType dtype) {
  single_out(view);
  const KnownTensor& known = tensors_[view];
  ModelNode node = body_.nodes[known.node];
  node.arguments[0] = in_slot(of);
  std::ranges::fill(node.results, kNoSlot);
  node.results[known.result] = static_cast<Slot>(body_.slot_count);
  SlotType type = body_.types[known.value];
  type.dtype = dtype;
  return append(std::move(node), std::move(type));
}

// Returns the values of the view's parent, once the view has `value`.
Slot SharedMemory::undo_view(size_t view, Slot value) {
  const Slot parent = current(tensors_[view].parent);
  const ModelNode& node = body_.nodes[tensors_[view].node];
  std::vector<ModelArgument> arguments = node.arguments;
  arguments[0] = in_slot(value);
  if (is_one_of(node, kOwnInverse))
    return append(call_of(*node.op, arguments), body_.types[parent]);
  if (is_one_of(node, kReshaping))
    return append(call_of("reshape_as", "", {in_slot(value), in_slot(parent)}),
                  body_.types[parent]);
  arguments.insert(arguments.begin(), in_slot(parent));
  const std::string& name = node.op->operator_name().name;
  return append(call_of(name.substr(name.rfind(':') + 1) + "_scatter", "", arguments),
                body_.types[parent]);
}

// Any views can be undone: taken of a tensor of positions, they say where each element belongs.
// `views` go from the written one up. Returns the values of the last one's parent.
Slot SharedMemory::write_by_position(std::span<const size_t> views, Slot value) {
  const Slot whole = current(tensors_[views.back()].parent);
  SlotType type = body_.types[whole];
  const Slot count = append_integer("sym_numel", {in_slot(whole)});
  const ModelArgument device{.kind = ModelArgument::Kind::device};
  Slot positions =
      append(call_of("arange", "", {in_slot(count), {.constant = at::kLong}, {}, device}),
             {SlotType::Kind::tensor, at::kLong, body_.types[count].sizes});
  positions = append(call_of("reshape_as", "", {in_slot(positions), in_slot(whole)}),
                     {SlotType::Kind::tensor, at::kLong, type.sizes});
  for (size_t i = views.size(); i-- > 0;) {
    if (body_.types[tensors_[views[i]].value].dtype != type.dtype)
      refuse("it writes to a view that has another dtype than its tensor");
    positions = repeat_view(views[i], positions, at::kLong);
  }
  return append(call_of("put", "", {in_slot(whole), in_slot(positions), in_slot(value)}), type);
}

void SharedMemory::write(Slot slot, Slot value) {
  const size_t base = tensors_[tensor_of(slot)].base;
  std::vector<size_t> views;
  size_t unusual = 0;  // How many go up to the last that has no inverse.
  for (size_t at = tensor_of(slot); at != base; at = tensors_[at].parent) {
    single_out(at);
    views.push_back(at);
    if (!has_inverse(body_.nodes[tensors_[at].node])) unusual = views.size();
  }
  // Unusual views may show an element twice, so they are made anew when they are next read.
  if (unusual > 0) value = write_by_position(std::span(views).first(unusual), value);
  std::vector<Slot> values = {value};
  for (size_t i = unusual; i < views.size(); ++i)
    values.push_back(undo_view(views[i], values.back()));
  views.push_back(base);
  const uint64_t version = tensors_[base].version + 1;
  for (size_t i = 0; i < values.size(); ++i) {
    tensors_[views[unusual + i]].value = values[i];
    tensors_[views[unusual + i]].version = version;
  }
}

}  // namespace firesteel::detail::graph
