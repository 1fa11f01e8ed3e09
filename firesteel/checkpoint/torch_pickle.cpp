#include "firesteel/checkpoint/torch_pickle.h"

#include <array>
#include <map>

#include "firesteel/core/host_tensor.h"
#include "firesteel/core/input_file.h"

namespace firesteel::detail {
namespace {

using TorchName = std::pair<std::string_view, at::ScalarType>;

// The older types go by the class of their storage, and the newer by their dtype.
constexpr auto kTorchTypes =
    std::to_array<TorchName>({{"BoolStorage", at::kBool},
                              {"ByteStorage", at::kByte},
                              {"UntypedStorage", at::kByte},
                              {"CharStorage", at::kChar},
                              {"ShortStorage", at::kShort},
                              {"IntStorage", at::kInt},
                              {"LongStorage", at::kLong},
                              {"HalfStorage", at::kHalf},
                              {"BFloat16Storage", at::kBFloat16},
                              {"FloatStorage", at::kFloat},
                              {"DoubleStorage", at::kDouble},
                              {"ComplexFloatStorage", at::kComplexFloat},
                              {"ComplexDoubleStorage", at::kComplexDouble},
                              {"uint16", at::kUInt16},
                              {"uint32", at::kUInt32},
                              {"uint64", at::kUInt64},
                              {"complex32", at::kComplexHalf},
                              {"float8_e4m3fn", at::kFloat8_e4m3fn},
                              {"float8_e4m3fnuz", at::kFloat8_e4m3fnuz},
                              {"float8_e5m2", at::kFloat8_e5m2},
                              {"float8_e5m2fnuz", at::kFloat8_e5m2fnuz},
                              {"float8_e8m0fnu", at::kFloat8_e8m0fnu},
                              {"float4_e2m1fn_x2", at::kFloat4_e2m1fn_x2}});

class TorchInterpreter {
  using NodeKind = PickleNode::Kind;

 public:
  TorchInterpreter(const Pickle& pickle, const StorageMaker& make_storage)
      : pickle_(pickle),
        make_storage_(make_storage),
        budget_(std::min(kMaxValues, 4 * pickle.size + 1024)) {}

  Value value(uint32_t index, size_t depth) {
    if (depth > kMaxNesting) refuse("it nests deeper than ", kMaxNesting, " levels");
    const PickleNode& node = pickle_.nodes[index];
    spend(1 + node.text.size() / sizeof(Value));
    switch (node.kind) {
      case NodeKind::none:
        return {};
      case NodeKind::boolean:
        return node.integer != 0;
      case NodeKind::integer:
        return node.integer;
      case NodeKind::real:
        return node.real;
      case NodeKind::string:
        return std::string(node.text);
      case NodeKind::sequence: {
        Value::List items;
        for (const uint32_t item : node.items) items.push_back(value(item, depth + 1));
        return items;
      }
      case NodeKind::dict:
        return dict(node, depth);
      case NodeKind::call:
        return call(child(node, 0), child(node, 1, NodeKind::sequence), depth);
      default:
        refuse_object(node);
    }
  }

 private:
  // A pickle can name one object many times, so a small one can stand for a huge value.
  void spend(size_t values) {
    if (values > budget_) refuse("its pickle repeats its parts too often");
    budget_ -= values;
  }

  [[noreturn]] static void refuse_object(const PickleNode& node) {
    refuse("it holds the Python object ", in_quotes(concat(node.text, '.', node.name)),
           ", and no code is run from a file; save a plain model.state_dict() instead");
  }

  const PickleNode& child(const PickleNode& node, size_t position,
                          std::optional<NodeKind> kind = {}) const {
    if (position >= node.items.size() ||
        (kind && pickle_.nodes[node.items[position]].kind != kind)) {
      refuse("its pickle describes an object wrongly");
    }
    return pickle_.nodes[node.items[position]];
  }

  Dict dict(const PickleNode& node, size_t depth) {
    Dict entries;
    for (size_t i = 0; i + 1 < node.items.size(); i += 2) {
      const Value key = value(node.items[i], depth + 1);
      if (key.kind() != Value::Kind::string && key.kind() != Value::Kind::integer) {
        refuse("it has a dictionary key that is neither a string nor an integer");
      }
      entries[concat(key)] = value(node.items[i + 1], depth + 1);
    }
    return entries;
  }

  Value call(const PickleNode& function, const PickleNode& arguments, size_t depth) {
    const bool utility = function.text == "torch._utils";
    if (utility && (function.name == "_rebuild_tensor" || function.name == "_rebuild_tensor_v2")) {
      return tensor(arguments, false, depth);
    }
    if (utility && function.name == "_rebuild_tensor_v3") return tensor(arguments, true, depth);
    const bool wrapper = (utility && (function.name == "_rebuild_parameter" ||
                                      function.name == "_rebuild_parameter_with_state")) ||
                         (function.text == "torch" && function.name == "Size");
    if (!wrapper || arguments.items.empty()) refuse_object(function);
    return value(arguments.items[0], depth + 1);
  }

  static at::ScalarType type_of(const PickleNode& global) {
    const auto* known = std::ranges::find(kTorchTypes, global.name, &TorchName::first);
    if (known == kTorchTypes.end() || !global.text.starts_with("torch")) refuse_object(global);
    return known->second;
  }

  // The id is ("storage", its class, its key, its device, its number of elements).
  const at::Tensor& storage(const PickleNode& id) {
    const at::ScalarType type = type_of(child(id, 1, NodeKind::global));
    const std::string key(child(id, 2, NodeKind::string).text);
    spend(key.size() / sizeof(Value));
    const int64_t elements = child(id, 4, NodeKind::integer).integer;
    if (id.items.size() > 5 && child(id, 5).kind != NodeKind::none) {
      refuse("it has a view of a storage, which only PyTorch before 0.4 wrote");
    }
    at::Tensor& known = storages_[key];
    if (!known.defined()) known = make_storage_(key, type, checked_element_count({elements}, key));
    if (known.scalar_type() != type) refuse("the storage ", in_quotes(key), " has two types");
    return known;
  }

  // The arguments are the storage, offset, shape, strides, requires_grad and hooks, then a dtype if
  // the storage is untyped, and then flags.
  at::Tensor tensor(const PickleNode& arguments, bool untyped, size_t depth) {
    const at::Tensor& base =
        storage(child(child(arguments, 0, NodeKind::persistent), 0, NodeKind::sequence));
    const auto type = untyped ? type_of(child(arguments, 6, NodeKind::global)) : base.scalar_type();
    const int64_t offset = child(arguments, 1, NodeKind::integer).integer;
    const auto shape = integers(child(arguments, 2, NodeKind::sequence));
    const auto strides = integers(child(arguments, 3, NodeKind::sequence));
    require_inside(static_cast<int64_t>(base.nbytes() / c10::elementSize(type)), offset, shape,
                   strides);
    at::Tensor view = host_tensor({0}, type);
    // The operator set_ would repeat the checks, with other messages.
    view.unsafeGetTensorImpl()->set_storage_keep_dtype(base.storage());
    view.unsafeGetTensorImpl()->set_sizes_and_strides(shape, strides, offset);
    if (const size_t position = untyped ? 7 : 6; position < arguments.items.size()) {
      const Value flags = value(arguments.items[position], depth + 1);
      for (const auto& [flag, set] :
           flags.is_null() ? Dict() : flags.as<Dict>("a tensor's flags")) {
        if (flag == "conj" && view.is_complex()) view._set_conj(set.as<bool>(flag));
        if (flag == "neg") view._set_neg(set.as<bool>(flag));
      }
    }
    return view;
  }

  std::vector<int64_t> integers(const PickleNode& tuple) {
    spend(tuple.items.size());
    std::vector<int64_t> values(tuple.items.size());
    for (size_t i = 0; i < values.size(); ++i)
      values[i] = child(tuple, i, NodeKind::integer).integer;
    return values;
  }

  static void require_inside(int64_t available, int64_t offset, const std::vector<int64_t>& shape,
                             const std::vector<int64_t>& strides) {
    const bool empty = checked_element_count(shape, "a tensor") == 0;
    bool inside =
        strides.size() == shape.size() && offset >= 0 && offset < available + (empty ? 1 : 0);
    int64_t room = inside ? available - offset - 1 : 0;
    for (size_t i = 0; inside && i < shape.size(); ++i) {
      inside = strides[i] >= 0;
      if (!inside || empty || shape[i] == 1) continue;
      inside = strides[i] <= room / (shape[i] - 1);
      if (inside) room -= strides[i] * (shape[i] - 1);
    }
    if (!inside) refuse("a tensor of shape ", at::IntArrayRef(shape), " lies outside its storage");
  }

  const Pickle& pickle_;
  const StorageMaker& make_storage_;
  size_t budget_;
  std::map<std::string, at::Tensor> storages_;
};

}  // namespace

Value interpret_torch_pickle(const Pickle& pickle, const StorageMaker& make_storage) {
  return TorchInterpreter(pickle, make_storage).value(pickle.root, 0);
}

}  // namespace firesteel::detail
