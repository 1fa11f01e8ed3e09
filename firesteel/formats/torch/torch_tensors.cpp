#include "firesteel/formats/torch/torch_tensors.h"

#include <ATen/EmptyTensor.h>
#include <ATen/ops/_make_per_channel_quantized_tensor.h>
#include <ATen/ops/_make_per_tensor_quantized_tensor.h>
#include <ATen/ops/_sparse_compressed_tensor_unsafe.h>
#include <ATen/ops/_sparse_coo_tensor_unsafe.h>
#include <ATen/ops/_validate_sparse_compressed_tensor_args.h>
#include <ATen/ops/_validate_sparse_coo_tensor_args.h>

#include "firesteel/core/tensors/host_tensor.h"
#include "firesteel/io/input_file.h"

namespace firesteel::detail {
namespace {

using NodeKind = PickleNode::Kind;

std::string python_name(const PickleNode& node) {
  constexpr size_t kEnough = 256;
  return in_quotes(concat(node.text.substr(0, kEnough), '.', node.name.substr(0, kEnough)));
}

// `global` is a dtype, as in torch.uint16, or the class of a storage, as in torch.FloatStorage.
at::ScalarType torch_type(const PickleNode& global) {
  static const auto types = [] {
    std::map<std::string, at::ScalarType, std::less<>> all{{"UntypedStorage", at::kByte}};
    for (const auto& [name, type] : c10::getStringToDtypeMap()) {
      all[name] = all[concat(c10::toString(type), "Storage")] = type;
    }
    for (const auto type : {at::kQInt8, at::kQUInt8, at::kQInt32}) {
      all[concat(c10::toString(type), "Storage")] = type;
    }
    all.erase("QUInt4x2Storage");  // These two count their elements otherwise.
    all.erase("QUInt2x4Storage");
    return all;
  }();
  const auto known = types.find(global.name);
  if (known == types.end() || !global.text.starts_with("torch")) {
    refuse("it has a tensor of the type ", python_name(global), ", which cannot be read");
  }
  return known->second;
}

at::Tensor meta_tensor(at::IntArrayRef shape, at::ScalarType type) {
  checked_element_count(shape, "a tensor");
  return at::detail::empty_meta(shape, type);
}

// The id of a storage is ("storage", its class, its key, its device, its number of elements). The
// older form of the file also gives ids to the classes of modules.
bool is_storage(const Pickle& pickle, const PickleNode& node) {
  return node.kind == NodeKind::persistent &&
         pickle.item(pickle[node.arguments], 0, NodeKind::string).text == "storage";
}

void require_inside(int64_t available, int64_t offset, const std::vector<int64_t>& shape,
                    const std::vector<int64_t>& strides) {
  const bool empty = checked_element_count(shape, "a tensor") == 0;
  bool inside = strides.size() == shape.size() && offset >= 0 && (empty || offset < available);
  int64_t room = inside ? available - offset - 1 : 0;
  for (size_t i = 0; inside && i < shape.size(); ++i) {
    inside = strides[i] >= 0;
    if (!inside || empty || shape[i] == 1) continue;
    inside = strides[i] <= room / (shape[i] - 1);
    if (inside) room -= strides[i] * (shape[i] - 1);
  }
  if (!inside) refuse("a tensor of shape ", at::IntArrayRef(shape), " lies outside its storage");
}

at::Layout sparse_layout(const Pickle& pickle, const PickleNode& node) {
  const std::string_view given =
      node.kind == NodeKind::object ? pickle.item(pickle[node.arguments], 0).text : "";
  for (const auto& [name, layout] :
       {std::pair("torch.sparse_coo", at::kSparse), std::pair("torch.sparse_csr", at::kSparseCsr),
        std::pair("torch.sparse_csc", at::kSparseCsc),
        std::pair("torch.sparse_bsr", at::kSparseBsr),
        std::pair("torch.sparse_bsc", at::kSparseBsc)}) {
    if (given == name || node.integer == static_cast<int64_t>(layout)) return layout;
  }
  refuse("it has a sparse tensor of an unknown layout");
}

}  // namespace

TorchStorages storages_of(const Pickle& pickle) {
  constexpr size_t kLongestKey = 256;
  TorchStorages storages;
  for (const PickleNode& node : pickle.nodes) {
    if (!is_storage(pickle, node)) continue;
    const PickleNode& id = pickle[node.arguments];
    const at::ScalarType type = torch_type(pickle.item(id, 1, NodeKind::global));
    const std::string_view key = pickle.item(id, 2, NodeKind::string).text;
    const int64_t elements = pickle.item(id, 4, NodeKind::integer).integer;
    if (key.size() > kLongestKey) refuse("the key of the storage ", in_quotes(key), " is too long");
    if (id.items.size() > 5 && pickle.item(id, 5).kind != NodeKind::none) {
      refuse("it has a view of a storage, which only PyTorch before 0.4 wrote");
    }
    at::Tensor& known = storages[std::string(key)];
    if (!known.defined()) known = meta_tensor({elements}, c10::toUnderlying(type));
    if (known.scalar_type() != c10::toUnderlying(type)) {
      refuse("the storage ", in_quotes(key), " has two types");
    }
  }
  return storages;
}

bool is_torch_tensor(const Pickle& pickle, const PickleNode& node) {
  if (node.kind != NodeKind::object) return is_storage(pickle, node);
  if (node.text == "torch.nn.parameter") return node.name == "Parameter";  // Before PyTorch 1.0.
  if (node.text == "torch.storage") return node.name == "_load_from_bytes";
  return (node.text == "torch" || node.text.starts_with("torch.")) &&
         (node.name.starts_with("_rebuild_") || node.name.starts_with("rebuild_"));
}

TensorBuilder::TensorBuilder(const Pickle& pickle, const TorchStorages& storages)
    : pickle_(pickle), storages_(storages) {
  for (const auto& entry : storages) bytes_for_parts_ += 16 * entry.second.nbytes();
}

at::Tensor TensorBuilder::build(const PickleNode& node, size_t depth) {
  if (node.kind == NodeKind::persistent) return storage(node);
  if (node.kind != NodeKind::object) refuse("its pickle describes a tensor wrongly");
  return call(node, pickle_[node.arguments], depth);
}

at::Tensor TensorBuilder::call(const PickleNode& function, const PickleNode& arguments,
                               size_t depth) {
  constexpr size_t kMostWrappers = 4;
  if (depth > kMostWrappers) refuse("its pickle describes a tensor wrongly");
  const std::string_view name = function.text.starts_with("torch") ? function.name : "";
  const auto argument = [&](size_t index) -> auto& { return pickle_.item(arguments, index); };
  if (name == "_rebuild_tensor" || name == "_rebuild_tensor_v2") {
    return with_flags(view(arguments, {}), arguments, 6);
  }
  if (name == "_rebuild_tensor_v3") {
    return with_flags(view(arguments, torch_type(argument(6))), arguments, 7);
  }
  if (name == "_rebuild_parameter" || name == "_rebuild_parameter_with_state" ||
      name == "Parameter" || name == "_rebuild_device_tensor_from_cpu_tensor") {
    return build(argument(0), depth + 1);
  }
  // A subclass, or a tensor with attributes: its function, its class, and the function's arguments.
  if (name == "_rebuild_from_type" || name == "_rebuild_from_type_v2") {
    return call(argument(0), argument(2), depth + 1);
  }
  if (name == "_rebuild_meta_tensor_no_storage") {
    return meta_tensor(integers(argument(1)), torch_type(argument(0)));
  }
  if (name == "_rebuild_sparse_tensor") return sparse(arguments, depth + 1);
  if (name == "_rebuild_qtensor") return quantized(arguments, depth + 1);
  refuse("it has a tensor that only Python's ",
         python_name(name == "_rebuild_wrapper_subclass" ? argument(0) : function),
         " can make, and no code is run from a file; save a plain CPU tensor instead");
}

const at::Tensor& TensorBuilder::storage(const PickleNode& persistent) const {
  if (!is_storage(pickle_, persistent)) refuse("it has a tensor with no storage in the file");
  return storages_.find(pickle_.item(pickle_[persistent.arguments], 2).text)->second;
}

std::vector<int64_t> TensorBuilder::integers(const PickleNode& tuple) const {
  const PickleNode& sizes =  // A torch.Size is made from a tuple.
      tuple.kind == NodeKind::object ? pickle_.item(pickle_[tuple.arguments], 0) : tuple;
  if (sizes.kind != NodeKind::sequence) refuse("its pickle describes a shape wrongly");
  if (sizes.items.size() > kMaxDimensions) {
    refuse("a tensor has ", sizes.items.size(), " dimensions; the limit is ", kMaxDimensions);
  }
  std::vector<int64_t> values(sizes.items.size());
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = pickle_.item(sizes, i, NodeKind::integer).integer;
  }
  return values;
}

// The arguments start with the storage, the offset, the shape and the strides.
at::Tensor TensorBuilder::view(const PickleNode& arguments,
                               std::optional<at::ScalarType> given) const {
  const at::Tensor& base = storage(pickle_.item(arguments, 0));
  const at::ScalarType type = given.value_or(base.scalar_type());
  if (type != base.scalar_type() && (type == at::kBool || c10::isQIntType(type))) {
    refuse("it has a tensor of ", type, " in a storage of ", base.scalar_type());
  }
  const int64_t offset = pickle_.item(arguments, 1, NodeKind::integer).integer;
  const auto shape = integers(pickle_.item(arguments, 2));
  const auto strides = integers(pickle_.item(arguments, 3));
  require_inside(static_cast<int64_t>(base.nbytes() / c10::elementSize(type)), offset, shape,
                 strides);
  if (base.is_meta()) return meta_tensor(shape, type);
  if (c10::multiply_integers(shape) == 0) return host_tensor(shape, type);
  at::Tensor tensor = host_tensor({0}, type);
  // The operator set_ would repeat the checks, with other messages.
  tensor.unsafeGetTensorImpl()->set_storage_keep_dtype(base.storage());
  tensor.unsafeGetTensorImpl()->set_sizes_and_strides(shape, strides, offset);
  return tensor;
}

at::Tensor TensorBuilder::with_flags(at::Tensor tensor, const PickleNode& arguments,
                                     size_t index) const {
  if (index >= arguments.items.size()) return tensor;
  const PickleNode& flags = pickle_.item(arguments, index);
  for (size_t i = 0; i + 1 < std::min<size_t>(flags.items.size(), 4); i += 2) {
    const std::string_view flag = pickle_.item(flags, i).text;
    const bool set = pickle_.item(flags, i + 1).integer != 0;
    if (flag == "conj" && tensor.is_complex()) tensor._set_conj(set);
    if (flag == "neg") tensor._set_neg(set);
  }
  return tensor;
}

// The parts of sparse and quantized tensors are read or copied whole. A small pickle could ask for
// that many times, or for a huge view of one element.
at::Tensor TensorBuilder::part(const at::Tensor& tensor) {
  if (tensor.layout() != at::kStrided || tensor.is_quantized()) {
    refuse("its pickle describes a tensor wrongly");
  }
  if (tensor.nbytes() > bytes_for_parts_) refuse("its pickle repeats its parts too often");
  bytes_for_parts_ -= tensor.nbytes();
  return tensor;
}

// Python's arguments are the layout, and a tuple of the indices, the values and the shape.
// LibTorch's are the layout's number, the shape, requires_grad, the indices and the values.
at::Tensor TensorBuilder::sparse(const PickleNode& arguments, size_t depth) {
  const bool from_python = pickle_.item(arguments, 0).kind == NodeKind::object;
  const at::Layout layout = sparse_layout(pickle_, pickle_.item(arguments, 0));
  const PickleNode& data = from_python ? pickle_.item(arguments, 1, NodeKind::sequence) : arguments;
  const size_t count = layout == at::kSparse ? 2 : 3;
  std::vector<at::Tensor> parts;
  parts.reserve(count);
  for (size_t i = 0; i < count; ++i) {
    parts.push_back(part(build(pickle_.item(data, from_python ? i : 3 + i), depth)));
  }
  const auto shape = integers(pickle_.item(data, from_python ? count : 1));
  const at::Tensor& values = parts.back();
  at::Tensor outline = meta_tensor(shape, values.scalar_type());
  if (std::ranges::any_of(parts, &at::Tensor::is_meta)) return outline;
  if (layout == at::kSparse) {
    const bool coalesced =
        from_python && data.items.size() > 3 && pickle_.item(data, 3).integer != 0;
    if (parts[0].scalar_type() != at::kLong) refuse("a sparse tensor's indices are not int64");
    at::_validate_sparse_coo_tensor_args(parts[0], values, shape, coalesced);
    return at::_sparse_coo_tensor_unsafe(parts[0], values, shape,
                                         values.options().layout(at::kSparse), coalesced);
  }
  at::_validate_sparse_compressed_tensor_args(parts[0], parts[1], values, shape, layout);
  return at::_sparse_compressed_tensor_unsafe(parts[0], parts[1], values, shape,
                                              values.options().layout(layout));
}

// The fifth argument is (the scheme, the scale, the zero point), or with tensors of these, and then
// their axis.
at::Tensor TensorBuilder::quantized(const PickleNode& arguments, size_t depth) {
  const at::Tensor numbers = part(view(arguments, {}));
  if (numbers.is_meta())
    return meta_tensor(numbers.sizes(), c10::toQIntType(numbers.scalar_type()));
  const PickleNode& scheme = pickle_.item(arguments, 4, NodeKind::sequence);
  if (pickle_.item(scheme, 0).name == "per_tensor_affine") {
    return at::_make_per_tensor_quantized_tensor(
        numbers.contiguous(), pickle_.item(scheme, 1, NodeKind::real).real,
        pickle_.item(scheme, 2, NodeKind::integer).integer);
  }
  const at::Tensor scales = part(build(pickle_.item(scheme, 1), depth));
  const at::Tensor zeros = part(build(pickle_.item(scheme, 2), depth));
  const int64_t axis = pickle_.item(scheme, 3, NodeKind::integer).integer;
  if (axis < 0 || axis >= numbers.dim() || scales.numel() != numbers.size(axis)) {
    refuse("a quantized tensor lacks a scale for each channel");
  }
  return at::_make_per_channel_quantized_tensor(numbers.contiguous(), scales, zeros, axis);
}

}  // namespace firesteel::detail
