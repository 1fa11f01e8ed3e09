#include "firesteel/graph/operators.h"

#include <algorithm>
#include <array>

#include "firesteel/graph/graph.h"

namespace firesteel::detail::graph {

std::vector<at::Tensor> tensors_in(c10::ArrayRef<c10::IValue> values) {
  std::vector<at::Tensor> tensors;
  for (const c10::IValue& value : values) {
    if (value.isTensor()) tensors.push_back(value.toTensor());
    if (!value.isList()) continue;
    for (const c10::IValue& item : value.toListRef()) {
      if (item.isTensor()) tensors.push_back(item.toTensor());
    }
  }
  return tensors;
}

bool is_constant(const at::Tensor& tensor) {
  return !tensor.defined() || tensor.unsafeGetTensorImpl()->is_wrapped_number() ||
         tensor._is_zerotensor();
}

std::vector<at::Tensor> operands_in(c10::ArrayRef<c10::IValue> values) {
  std::vector<at::Tensor> tensors = tensors_in(values);
  std::erase_if(tensors, is_constant);
  return tensors;
}

bool is_same_view(const at::Tensor& a, const at::Tensor& b) {
  return TensorType::of(a).is_layout_of(*b.unsafeGetTensorImpl());
}

const c10::IValue& argument_named(std::string_view name, const c10::OperatorHandle& op,
                                  c10::ArrayRef<c10::IValue> arguments) {
  static const c10::IValue none;
  const auto index = op.schema().argumentIndexWithName(name);
  return index ? arguments[*index] : none;
}

bool reads_sizes_on_host(const OperatorCall& call) {
  const std::string& name = call.signature.name;
  return name == "_pack_padded_sequence" || call["batch_sizes"].isTensor() ||
         call["tensor_indices_or_sections"].isTensor() ||
         (name == "ctc_loss" && call["input_lengths"].isTensor());
}

// Batch norm's schemas do not say that it changes its running statistics.
std::vector<at::Tensor> LiveCall::changed() const {
  if (op.hasTag(at::Tag::inplace_view)) return {};
  const auto updates_statistics = [this] {
    const c10::IValue& training = (*this)["training"];
    return training.isBool() ? training.toBool() : (*this)["momentum"].isDouble();
  };
  std::vector<c10::IValue> written;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const c10::Argument& declared = op.schema().arguments()[i];
    if ((declared.alias_info() != nullptr && declared.alias_info()->isWrite()) ||
        (declared.name().starts_with("running_") && updates_statistics())) {
      written.push_back(arguments[i]);
    }
  }
  return operands_in(written);
}

bool LiveCall::asks_for_layout() const {
  // LibTorch's attention modules ask so whether two arguments are one tensor.
  if (is("aten::equal")) {
    const at::Tensor& a = arguments[0].toTensor();
    const at::Tensor& b = arguments[1].toTensor();
    return a.sizes() != b.sizes() || (a.is_alias_of(b) && is_same_view(a, b));
  }
  return is("aten::_fused_sdp_choice") || is("aten::_has_same_storage_numel") ||
         is("aten::is_pinned") || is("aten::is_same_size") || is("aten::is_set_to") ||
         is("aten::_has_compatible_shallow_copy_type");
}

bool LiveCall::draws_from_default() const {
  const auto is_off = [this](const char* name) {
    const c10::IValue& value = (*this)[name];
    return (value.isBool() && !value.toBool()) || (value.isDouble() && value.toDouble() == 0);
  };
  const c10::IValue& generator = (*this)["generator"];
  return !(generator.isGenerator() && generator.toGenerator().defined()) &&
         std::ranges::none_of(std::array{"train", "training", "dropout", "dropout_p"}, is_off);
}

bool LiveCall::has_data_dependent_shape() const {
  if (!op.hasTag(at::Tag::dynamic_output_shape) || (*this)["output_size"].isInt()) return false;
  const auto is_mask = [](const at::Tensor& index) {
    return index.defined() && index.element_size() == 1;
  };
  return !is("aten::index") || std::ranges::any_of(tensors_in((*this)["indices"]), is_mask);
}

}  // namespace firesteel::detail::graph
