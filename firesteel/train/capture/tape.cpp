#include "firesteel/train/capture/tape.h"

namespace firesteel::detail::capture {

c10::Storage new_stand_in(size_t bytes, c10::Device device) {
  return {c10::Storage::use_byte_size_t(), bytes, c10::DataPtr(nullptr, device)};
}

at::Tensor view_over(c10::Storage storage, const at::Tensor& model) {
  at::Tensor view =
      at::detail::make_tensor<c10::TensorImpl>(std::move(storage), model.key_set(), model.dtype());
  view.unsafeGetTensorImpl()->set_sizes_and_strides(model.sizes(), model.strides(),
                                                    model.storage_offset());
  return view;
}

namespace {

bool is_laid_out_as(const c10::TensorImpl& a, const at::Tensor& b) {
  return a.dtype() == b.dtype() && a.storage_offset() == b.storage_offset() &&
         a.sizes() == b.sizes() && a.strides() == b.strides();
}

}  // namespace

bool is_same_view(const at::Tensor& a, const at::Tensor& b) {
  return is_laid_out_as(*a.unsafeGetTensorImpl(), b);
}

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

std::string Call::name() const {
  constexpr std::string_view kAten = "aten::";
  const std::string full = c10::toString(op.operator_name());
  return full.starts_with(kAten) ? full.substr(kAten.size()) : full;
}

const c10::IValue& Call::operator[](std::string_view argument) const {
  static const c10::IValue none;
  const auto index = op.schema().argumentIndexWithName(argument);
  return index ? arguments[*index] : none;
}

at::Tensor Call::tensor(std::string_view argument) const {
  const c10::IValue& value = (*this)[argument];
  return value.isTensor() ? value.toTensor() : at::Tensor();
}

bool Call::is_empty_factory() const {
  const std::string& name = op.operator_name().name;
  return changed.empty() &&
         (name.starts_with("aten::empty") || name.starts_with("aten::new_empty"));
}

bool Witness::still_holds() const {
  const auto now = tensor.lock();
  return now && now->has_storage() && now->storage().unsafeGetStorageImpl() == storage &&
         is_laid_out_as(*now, stand_in) && now->requires_grad() == stand_in.requires_grad();
}

}  // namespace firesteel::detail::capture
