#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "firesteel/core/refusal.h"
#include "firesteel/graph/rewrite/flat_regions.h"
#include "firesteel/graph/rewrite/plain_calls.h"
#include "firesteel/graph/rewrite/rewrites.h"
#include "firesteel/graph/rewrite/shared_memory.h"

namespace firesteel::detail::graph {
namespace {

// These return their argument itself where they have nothing to do.
constexpr std::string_view kMayReturnSelf =
    "contiguous to type_as resolve_conj resolve_neg conj positive real dropout feature_dropout "
    "alpha_dropout feature_alpha_dropout";
constexpr std::string_view kMayCopy = "reshape reshape_as flatten ravel";
constexpr std::string_view kGivingTruths =
    "eq ne lt le gt ge not_equal less less_equal greater greater_equal logical_not logical_and "
    "logical_or logical_xor";

// Strides may differ once writes are gone, and a squeeze must not follow the sizes of a run.
void make_independent_of_layout(ModelNode& node, const std::vector<SlotType>& types) {
  if (is_one_of(node, "view _unsafe_view") && node.find("size") != nullptr)
    redirect(node, call_of("reshape", "", node.arguments));
  if (node.is("aten::view_as")) redirect(node, call_of("reshape_as", "", node.arguments));
  if (!node.is("aten::squeeze")) return;
  const std::vector<SlotSize>& sizes = types[node.arguments[0].slot].sizes;
  const int64_t rank = std::ssize(sizes);
  std::set<int64_t> asked;
  const auto ask = [&](const c10::IValue& dim) {
    if (!dim.isInt()) refuse("its argument 'dim' is computed at each run");
    asked.insert(dim.toInt() < 0 ? dim.toInt() + rank : dim.toInt());
  };
  const ModelArgument* given = node.find("dim");
  if (given != nullptr) {
    for (const ModelArgument& item : given->items) ask(item.constant);
    if (given->constant.isList()) {
      std::ranges::for_each(given->constant.toListRef(), ask);
    } else if (given->kind != ModelArgument::Kind::list) {
      ask(given->constant);
    }
  }
  std::vector<int64_t> dims;
  for (int64_t dim = 0; dim < rank; ++dim) {
    if ((given == nullptr || asked.contains(dim)) && !sizes[dim].symbol && sizes[dim].example == 1)
      dims.push_back(dim);
  }
  redirect(node, call_of("squeeze", "dims", {node.arguments[0], {.constant = dims}}));
}

// What a plain call gives, where the call that writes gives `written`.
c10::ScalarType plain_dtype(const ModelNode& plain, const std::vector<SlotType>& types,
                            const SlotType& written) {
  if (is_one_of(plain, kGivingTruths)) return at::kBool;
  c10::ScalarType dtype = written.dtype;
  for (const ModelArgument& argument : plain.arguments) {
    if (argument.kind != ModelArgument::Kind::slot || !plain.op->hasTag(at::Tag::pointwise))
      continue;
    const SlotType& type = types[argument.slot];
    if (type.kind == SlotType::Kind::tensor && (!type.sizes.empty() || written.sizes.empty()))
      dtype = c10::promoteTypes(dtype, type.dtype);
  }
  return dtype;
}

class WriteRemover {
 public:
  WriteRemover(ModelGraph& graph, ModelBody& body)
      : graph_(graph), body_(body), memory_(body, graph.symbols), is_dense_(body.slot_count) {}

  /// Returns the inputs that were written to, each with a call that did it.
  std::map<Slot, std::string> run() && {
    for (const ModelNode& node : std::exchange(body_.nodes, {})) {
      ModelNode copy = node;
      for (ModelBody& inner : copy.bodies) {
        for (const auto& [slot, call] : WriteRemover(graph_, inner).run())
          refuse(call, ": it writes to an input of a branch or a loop");
      }
      memory_.move_to(&node);
      try {
        add(std::move(copy));
      } catch (const Error& error) {
        refuse(graph_.describe(node), ": ", error.what());
      }
    }
    memory_.move_to(nullptr);
    read_current(body_.outputs);
    return std::move(written_);
  }

 private:
  void read_current(std::vector<ModelArgument>& arguments) {
    for_each_read(arguments, [&](ModelArgument& read) { read.slot = memory_.read(read.slot); });
  }

  void add(ModelNode node) {
    const std::vector<size_t> written = written_arguments(node);
    if (written.empty()) return add_plain(std::move(node));
    std::vector<Slot> targets;
    targets.reserve(written.size());
    for (const size_t index : written) targets.push_back(node.arguments[index].slot);
    const std::vector<Slot> names = node.results;
    if (node.is("aten::fill_diagonal_")) fill_by_mask(node);
    if (!node.is("aten::requires_grad_")) add_write(std::move(node), targets);
    for (size_t i = 0; i < names.size(); ++i) {
      if (names[i] != kNoSlot) memory_.add_name(names[i], targets[i]);
    }
  }

  void add_plain(ModelNode node) {
    const Slot first = node.arguments.empty() ? kNoSlot : node.arguments[0].slot;
    note_layout(node, first);
    read_current(node.arguments);
    make_independent_of_layout(node, body_.types);
    body_.nodes.push_back(std::move(node));
    const ModelNode& added = body_.nodes.back();
    if (!added.op || first == kNoSlot) return;
    const bool may_return_self = is_one_of(added, kMayReturnSelf);
    const bool is_view = added.viewed_slot() && !may_return_self && !is_one_of(added, kMayCopy);
    for (size_t i = 0; i < added.results.size(); ++i) {
      const Slot result = added.results[i];
      if (result == kNoSlot || !(is_view || body_.types[result].is_alias)) continue;
      if (may_return_self) {
        memory_.add_name(result, first);
      } else {
        memory_.add_view(result, first, i);
      }
    }
  }

  // Only of a tensor that is surely contiguous do strides say which elements they mean.
  void note_layout(const ModelNode& node, Slot first) {
    const ModelArgument* format = node.find("memory_format");
    if (is_one_of(node, "as_strided as_strided_copy")) {
      const bool has_offset = node.find("storage_offset")->kind != ModelArgument::Kind::constant ||
                              !node.find("storage_offset")->constant.isNone();
      if (!is_dense_[first] || (has_offset && memory_.base_of(first) != first)) {
        refuse("it depends on how its tensor lies in memory, which ONNX does not say. Call it on ",
               "the result of clone(memory_format=contiguous_format), or use unfold");
      }
    } else if (node.results.size() == 1 && node.results[0] != kNoSlot) {
      is_dense_[node.results[0]] =
          format != nullptr && format->constant.isInt()
              ? format->constant.toMemoryFormat() == c10::MemoryFormat::Contiguous
              : is_one_of(node, "zeros ones full arange new_zeros new_ones new_full") ||
                    (is_one_of(node, "view reshape flatten clone") && is_dense_[first]);
    }
  }

  void fill_by_mask(ModelNode& node) {
    const Slot matrix = memory_.read(node.arguments[0].slot);
    const SlotType type{SlotType::Kind::tensor, at::kBool, body_.types[matrix].sizes};
    if (type.sizes.size() != 2 || is_true(node.arguments[2].constant))
      refuse("only a matrix, and with no `wrap`, can be written to ONNX");
    Slot mask =
        memory_.append(call_of("ones_like", "", {in_slot(matrix), {.constant = at::kBool}}), type);
    for (const char* half : {"tril", "triu"})
      mask = memory_.append(call_of(half, "", {in_slot(mask)}), type);
    redirect(node, call_of("masked_fill_", "Scalar",
                           {node.arguments[0], in_slot(mask), node.arguments[1]}));
  }

  void add_write(ModelNode node, const std::vector<Slot>& targets) {
    const std::optional<c10::OperatorHandle> op = plain_form(*node.op);
    if (!op || node.op->schema().returns().size() != targets.size() ||
        std::ranges::count(targets, kNoSlot) > 0) {
      refuse("it writes in place, and has no form that returns its result, as ONNX needs");
    }
    const bool is_in_place = !node.op->schema().arguments().back().is_out();
    if (!is_in_place) node.arguments.resize(node.arguments.size() - targets.size());
    ModelNode plain = call_of(*op, node.arguments);
    const bool changes_view = is_in_place && plain.viewed_slot();
    if (changes_view) note_layout(plain, targets[0]);
    read_current(plain.arguments);

    std::vector<SlotType> types;
    for (size_t i = 0; i < targets.size(); ++i) {
      const bool has_result = i < node.results.size() && node.results[i] != kNoSlot;
      const Slot like = has_result ? node.results[i] : memory_.read(targets[i]);
      types.push_back(body_.types[like]);
    }
    // A factory takes its dtype and its device from `out`.
    for (size_t i = node.arguments.size(); i < plain.arguments.size(); ++i) {
      if (plain.index_of("dtype") == i) plain.arguments[i].constant = types[0].dtype;
      if (plain.index_of("device") == i) plain.arguments[i].kind = ModelArgument::Kind::device;
    }
    make_independent_of_layout(plain, body_.types);
    const std::vector<Slot> values = append_with_results(std::move(plain), types);
    if (changes_view) {
      is_dense_[targets[0]] = false;
      return memory_.add_view(targets[0], targets[0], 0);
    }
    for (size_t i = 0; i < targets.size(); ++i) {
      memory_.write(targets[i], values[i]);
      // To rescale an embedding's rows once more changes nothing.
      const Slot base = memory_.base_of(targets[i]);
      if (base < body_.input_count && !written_.contains(base) &&
          !node.is("aten::embedding_renorm_"))
        written_[base] = graph_.describe(node);
    }
  }

  std::vector<Slot> append_with_results(ModelNode plain, const std::vector<SlotType>& types) {
    std::vector<Slot> results(types.size());
    std::iota(results.begin(), results.end(), body_.slot_count);
    plain.results = results;
    SlotType first = types[0];
    if (types.size() == 1) first.dtype = plain_dtype(plain, body_.types, first);
    memory_.append(std::move(plain), first);
    body_.types.insert(body_.types.end(), types.begin() + 1, types.end());
    body_.slot_count = body_.types.size();
    if (first.dtype == types[0].dtype) return results;
    const ModelArgument dtype{.constant = types[0].dtype};
    return {memory_.append(call_of("to", "dtype", {in_slot(results[0]), dtype}), types[0])};
  }

  ModelGraph& graph_;
  ModelBody& body_;
  SharedMemory memory_;
  std::vector<bool> is_dense_;
  std::map<Slot, std::string> written_;
};

// Whether a call takes no more than the sizes and the dtype of that argument.
bool reads_only_type(const ModelNode& node, size_t argument) {
  if (node.kind == NodeKind::scalar) return true;
  if (!node.op) return false;
  if (is_one_of(node, "reshape_as expand_as type_as")) return argument == 1;
  const std::string& name = node.op->operator_name().name;
  return argument == 0 && (name.starts_with("aten::new_") || name.ends_with("_like") ||
                           is_one_of(node, "copy fill zero"));
}

std::vector<bool> values_behind_outputs(const ModelBody& body) {
  std::vector<bool> is_behind(body.slot_count);
  const auto note = [&](Slot slot) { is_behind[slot] = true; };
  for (const ModelArgument& output : body.outputs) output.for_each_slot(note);
  for (size_t i = body.nodes.size(); i-- > 0;) {
    const ModelNode& node = body.nodes[i];
    if (std::ranges::none_of(node.results, [&](Slot s) { return s != kNoSlot && is_behind[s]; }))
      continue;
    for (size_t j = 0; j < node.arguments.size(); ++j) {
      if (!reads_only_type(node, j)) node.arguments[j].for_each_slot(note);
    }
  }
  return is_behind;
}

// In evaluation mode, a decomposed batch norm gives its statistics back as they were.
std::set<Slot> unchanged_statistics(const ModelBody& body) {
  std::set<Slot> slots;
  for (const ModelNode& node : body.nodes) {
    if (node.is("aten::_native_batch_norm_legit_functional") &&
        !is_true(node.find("training")->constant))
      slots.insert(node.results.begin(), node.results.end());
  }
  return slots;
}

}  // namespace

void make_functional(ModelGraph& graph) {
  ModelBody& body = graph.body;
  flatten_regions(graph, body);
  std::map<Slot, std::string> written = WriteRemover(graph, body).run();
  const std::set<Slot> unchanged = unchanged_statistics(body);
  for (const ModelMutation& mutation : std::exchange(graph.mutations, {})) {
    if (!unchanged.contains(body.outputs[mutation.output].slot))
      written.emplace(mutation.target, "the model");
  }
  drop_unlisted_outputs(graph);

  const std::vector<bool> is_behind = values_behind_outputs(body);
  for (const ModelWeight& weight : graph.weights) {
    if (!written.contains(weight.slot) || !is_behind[weight.slot]) continue;
    refuse(written[weight.slot], " changes ", in_quotes(weight.name),
           ", on which a result depends. ",
           "An ONNX file keeps nothing from call to call: pass that tensor in and out");
  }
  refresh_spent_slots(body);
}

}  // namespace firesteel::detail::graph
