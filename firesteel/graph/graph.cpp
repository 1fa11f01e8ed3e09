#include "firesteel/graph/graph.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace firesteel::detail::graph {

TensorType TensorType::of(const at::Tensor& tensor) {
  return {tensor.scalar_type(),
          c10::DimVector(tensor.sizes()),
          c10::DimVector(tensor.strides()),
          tensor.storage_offset(),
          tensor.is_conj(),
          tensor.is_neg(),
          tensor.requires_grad()};
}

bool TensorType::is_layout_of(const c10::TensorImpl& tensor) const {
  return tensor.dtype() == dtype && tensor.storage_offset() == offset &&
         tensor.sizes().equals(sizes) && tensor.strides().equals(strides);
}

at::Tensor TensorType::over(c10::Storage storage) const {
  const c10::DispatchKeySet keys(c10::computeDispatchKey(dtype, c10::kStrided, storage.device()));
  at::Tensor tensor = at::detail::make_tensor<c10::TensorImpl>(std::move(storage), keys,
                                                               c10::scalarTypeToTypeMeta(dtype));
  tensor.unsafeGetTensorImpl()->set_sizes_and_strides(sizes, strides, offset);
  if (is_conj) tensor._set_conj(true);
  if (is_neg) tensor._set_neg(true);
  if (requires_grad) tensor.set_requires_grad(true);
  return tensor;
}

std::string Node::name() const {
  constexpr std::string_view kAten = "aten::";
  const auto& [base, overload] = op.operator_name();
  std::string text = base.substr(base.starts_with(kAten) ? kAten.size() : 0);
  if (!overload.empty()) text.append(".").append(overload);
  return text;
}

const Argument* Node::find(std::string_view argument) const {
  const auto index = op.schema().argumentIndexWithName(argument);
  return index ? &arguments[*index] : nullptr;
}

bool Node::only_allocates() const {
  const std::string& base = op.operator_name().name;
  return writes.empty() && (base.starts_with("aten::empty") || base.starts_with("aten::new_empty"));
}

ValueId Graph::add_value(BlockId block) {
  block_of.push_back(block);
  return static_cast<ValueId>(block_of.size() - 1);
}

std::vector<InputUse> Graph::input_uses() const {
  std::vector<InputUse> of_block(blocks.size(), InputUse::none);
  for (const Node& node : nodes) {
    Node::for_each_operand(node, [&](const Operand& operand) {
      InputUse& use = of_block[block(operand)];
      use = std::max(use, InputUse::read);
    });
    for (const InPlaceWrite& write : node.writes) of_block[block(write.after)] = InputUse::changed;
  }
  std::vector<InputUse> uses;
  uses.reserve(inputs.size());
  for (const Input& input : inputs) uses.push_back(of_block[block(input.operand)]);
  return uses;
}

bool is_same_constant(const c10::IValue& a, const c10::IValue& b) {
  if (a.isTensor() && b.isTensor()) {
    const at::Tensor& x = a.toTensor();
    const at::Tensor& y = b.toTensor();
    if (!x.defined() || !y.defined()) return x.defined() == y.defined();
    return x.dtype() == y.dtype() && x.sizes() == y.sizes() &&
           x._is_zerotensor() == y._is_zerotensor() &&
           (x._is_zerotensor() ||
            std::memcmp(x.const_data_ptr(), y.const_data_ptr(), x.nbytes()) == 0);
  }
  if (a.isList() && b.isList())
    return std::ranges::equal(a.toListRef(), b.toListRef(), is_same_constant);
  if (a.isDouble() && b.isDouble())
    return std::bit_cast<uint64_t>(a.toDouble()) == std::bit_cast<uint64_t>(b.toDouble());
  return a.isNone() || b.isNone() ? a.isNone() == b.isNone() : a == b;
}

}  // namespace firesteel::detail::graph
