#include "firesteel/exporter/sizes/generalize.h"

#include <ATen/core/Tensor.h>

#include <algorithm>
#include <map>

#include "firesteel/core/refusal.h"
#include "firesteel/exporter/trace/trace_difference.h"
#include "firesteel/graph/rewrite/plain_calls.h"

namespace firesteel::detail::exporting {
namespace {

using graph::ModelArgument;
using graph::ModelWeight;
/// One thing, as each trace has it.
using Alike = std::vector<const TracedArgument*>;

template <class Get>
auto map_all(const auto& items, const Get& get) {
  std::vector<decltype(get(items[0]))> all;
  all.reserve(items.size());
  for (const auto& item : items) all.push_back(get(item));
  return all;
}

class Generalizer {
 public:
  Generalizer(const std::vector<const CallTrace*>& traces, size_t fitted)
      : traces_(traces),
        first_(*traces[0]),
        slots_(first_.tensors.size(), graph::kNoSlot),
        numbers_(body_, fitted, made_.open) {}

  Generalized make(const TraceSubject& subject, size_t input_count) && {
    add_weights(subject);
    for (size_t i = 0; i < input_count; ++i) {
      const Slot traced = subject.weights.size() + i;
      define(traced);
      graph().inputs.push_back({.value = graph::in_slot(slots_[traced])});
    }
    body_.input_count = body_.slot_count;
    for (size_t i = 0; i < first_.calls.size(); ++i) add_call(i);
    for (Slot i = 0; i < first_.outputs.size(); ++i) {
      numbers_.place = [] { return std::string("a slice of the output"); };
      body_.outputs.push_back(
          tensor_of(map_all(traces_, [&](auto* one) { return &one->outputs[i]; })));
      graph().outputs.push_back({.value = graph::in_slot(i)});
    }
    graph().signature.result = first_.result;
    return std::move(made_);
  }

 private:
  graph::ModelGraph& graph() { return made_.model.graph; }

  bool varies(Slot slot) const {
    return std::ranges::any_of(traces_, [&](const CallTrace* trace) {
      return !holds_the_same(first_.tensors[slot], trace->tensors[slot]);
    });
  }

  // A tensor that no module has registered gets its role from its use.
  void add_weights(const TraceSubject& subject) {
    for (Slot slot = 0; slot < first_.tensors.size(); ++slot) {
      const TracedTensor& tensor = first_.tensors[slot];
      if (!tensor.held.defined() || varies(slot)) continue;
      ModelWeight weight{ModelWeight::Role::constant, concat("constant_", slot)};
      if (slot < subject.weights.size()) {
        weight = {subject.weights[slot].role, tensor.name};
      } else if (subject.is_for_training && tensor.held.requires_grad()) {
        if (!tensor.held.is_leaf()) {
          refuse("the model holds a tensor that it computed from a parameter before this call, so ",
                 "a .pt2 file would lose that gradient; compute it in forward, or detach it");
        }
        weight = {ModelWeight::Role::parameter, concat("parameter_", slot)};
      } else if (tensor.is_written) {
        weight = {ModelWeight::Role::buffer, concat("buffer_", slot)};
      }
      weight.slot = slots_[slot] = body_.slot_count++;
      graph().weights.push_back(std::move(weight));
      made_.model.weights.push_back(tensor.held);
    }
  }

  void define(Slot traced) {
    slots_[traced] = body_.slot_count++;
    for (size_t dim = 0; dim < first_.tensors[traced].sizes.size(); ++dim)
      numbers_.add_size(slots_[traced], dim, sizes_of(traced, dim));
  }

  Series sizes_of(Slot traced, size_t dim) const {
    return map_all(traces_, [&](const CallTrace* one) { return one->tensors[traced].sizes[dim]; });
  }

  void add_call(size_t index) {
    const TracedCall& call = first_.calls[index];
    graph::ModelNode node{.name = label_of(call.op), .op = call.op};
    if (call.whole) node.python.place = "a part of " + label_of(*call.whole);
    for (size_t i = 0; i < call.arguments.size(); ++i) {
      const c10::Argument& declared = call.op.schema().arguments()[i];
      numbers_.place = [&] {
        return concat("the argument '", declared.name(), "' of ", first_.describe(index));
      };
      node.arguments.push_back(argument_of(
          map_all(traces_, [&](auto* one) { return &one->calls[index].arguments[i]; })));
    }
    for (const Slot traced : call.results) {
      if (traced != graph::kNoSlot) define(traced);
      node.results.push_back(traced == graph::kNoSlot ? traced : slots_[traced]);
    }
    made_.call_nodes.push_back(body_.nodes.size());
    body_.nodes.push_back(std::move(node));
  }

  ModelArgument argument_of(const Alike& all) {
    const TracedArgument& one = *all[0];
    if (one.kind == ModelArgument::Kind::slot) return tensor_of(all);
    ModelArgument made{.kind = one.kind, .constant = one.constant, .item_type = one.item_type};
    for (size_t i = 0; i < one.items.size(); ++i)
      made.items.push_back(argument_of(map_all(all, [&](auto* each) { return &each->items[i]; })));
    if (one.constant.isInt() || one.constant.isDouble())
      made = numbers_.write(map_all(all, [](auto* each) { return each->constant; }));
    if (one.is_wrapped && made.kind == ModelArgument::Kind::slot)
      made.cast = ModelArgument::Cast::tensor;
    if (one.is_wrapped && made.kind == ModelArgument::Kind::constant)
      made.constant = graph::wrap_number(made.constant.toScalar());
    return made;
  }

  Slot add_node(const char* name, const char* overload, std::vector<ModelArgument> arguments) {
    const Slot result = body_.slot_count++;
    body_.nodes.emplace_back(graph::call_of(name, overload, std::move(arguments))).results = {
        result};
    return result;
  }

  ModelArgument tensor_of(const Alike& all) {
    const Slot traced = all[0]->slot;
    if (slots_[traced] == graph::kNoSlot) {
      const auto number = [&](auto* one) { return c10::IValue(one->tensors[traced].held.item()); };
      slots_[traced] = add_node("scalar_tensor", "",
                                {numbers_.write(map_all(traces_, number)),
                                 {.constant = first_.tensors[traced].dtype},
                                 {},
                                 {},
                                 {}});
    }
    Slot slot = slots_[traced];
    if (std::ranges::all_of(all, [](auto* one) { return one->windows.empty(); }))
      return graph::in_slot(slot);
    for (size_t dim = 0; dim < first_.tensors[traced].sizes.size(); ++dim) {
      Series sizes = sizes_of(traced, dim);
      for (size_t nth = 0; take_window(slot, all, static_cast<int64_t>(dim), nth, sizes);) ++nth;
    }
    return graph::in_slot(slot);
  }

  // Slices `slot` by the nth window on that axis, if any trace has one, and updates `sizes`.
  bool take_window(Slot& slot, const Alike& all, int64_t dim, size_t nth, Series& sizes) {
    const auto windows = map_all(all, [&](const TracedArgument* one) {
      size_t seen = 0;
      const auto found = std::ranges::find_if(one->windows, [&](const AxisWindow& window) {
        return window.dim == dim && seen++ == nth;
      });
      return found == one->windows.end() ? nullptr : &*found;
    });
    const auto any = std::ranges::find_if(windows, [](auto* window) { return window != nullptr; });
    if (any == windows.end()) return false;

    // A trace without the window has kept the whole axis. So its ends may have been fixed ones.
    const bool is_in_all = std::ranges::count(windows, nullptr) == 0;
    Series starts;
    Series stops;
    bool has_one_start = true;
    bool has_one_stop = true;
    for (size_t t = 0; t < windows.size(); ++t) {
      const AxisWindow window = windows[t] != nullptr ? *windows[t] : AxisWindow{dim, 0, sizes[t]};
      has_one_stop &=
          windows[t] != nullptr ? window.stop == (*any)->stop : sizes[t] <= (*any)->stop;
      has_one_start &=
          windows[t] != nullptr ? window.start == (*any)->start : sizes[t] <= -(*any)->start;
      starts.push_back(window.start);
      stops.push_back(is_in_all ? window.stop : std::min(window.stop, sizes[t]));
      sizes[t] = size_within(window, sizes[t]);
    }
    if (has_one_start) std::ranges::fill(starts, (*any)->start);
    if (has_one_stop) std::ranges::fill(stops, (*any)->stop);

    const auto [known, is_new] = slices_.try_emplace({slot, dim, starts, stops});
    if (is_new) {
      known->second = add_node("slice", "Tensor",
                               {graph::in_slot(slot),
                                {.constant = dim},
                                numbers_.write({starts.begin(), starts.end()}),
                                numbers_.write({stops.begin(), stops.end()}),
                                {.constant = 1}});
      numbers_.add_size(known->second, dim, sizes);
    }
    slot = known->second;
    return true;
  }

  const std::vector<const CallTrace*>& traces_;
  const CallTrace& first_;
  Generalized made_;
  graph::ModelBody& body_ = made_.model.graph.body;
  std::vector<Slot> slots_;  // For each tensor of the traces.
  NumberWriter numbers_;
  std::map<std::tuple<Slot, int64_t, Series, Series>, Slot> slices_;
};

}  // namespace

Generalized generalize(const TraceSubject& subject, size_t input_count,
                       const std::vector<const CallTrace*>& traces, size_t fitted) {
  return Generalizer(traces, fitted).make(subject, input_count);
}

}  // namespace firesteel::detail::exporting
