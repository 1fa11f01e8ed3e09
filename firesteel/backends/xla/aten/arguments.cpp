#include "firesteel/backends/xla/aten/arguments.h"

#include <ATen/native/TypeProperties.h>

#include "firesteel/backends/xla/aten/transfer.h"

namespace firesteel::detail::xla {

Effects*& Effects::current() {
  thread_local Effects* effects = nullptr;
  return effects;
}

Value value_of(const c10::IValue& tensor) {
  if (tensor.isNone() || !tensor.toTensor().defined()) return {};
  const at::Tensor& given = tensor.toTensor();
  if (given.is_xla()) return read(given);
  return given.dim() == 0 ? input(given.item(), given.scalar_type())
                          : upload(given, Effects::current()->device);
}

bool Input::defined() const {
  return value_->isTensor() ? value_->toTensor().defined() : !value_->isNone();
}

ScalarType Input::dtype() const {
  return value_->isTensor() ? value_->toTensor().scalar_type() : result_type(*this);
}

std::optional<Scalar> Input::number() const {
  if (!value_->isTensor()) return value_->toScalar();
  const at::Tensor& tensor = value_->toTensor();
  return tensor.is_xla() || tensor.dim() > 0 ? std::nullopt : std::optional(tensor.item());
}

Value Input::to(ScalarType dtype) const {
  if (!defined()) return {};
  const std::optional<Scalar> given = number();
  return given ? input(*given, dtype) : value_of(*value_).to(dtype);
}

ScalarType result_type(c10::ArrayRef<Input> inputs) {
  at::native::ResultTypeState state;
  for (const Input& given : inputs) {
    if (!given.defined()) continue;
    const c10::IValue& value = given.boxed();
    state = value.isTensor() ? at::native::update_result_type_state(value.toTensor(), state)
                             : at::native::update_result_type_state(value.toScalar(), state);
  }
  return at::native::result_type(state);
}

Value Mutable::get() const { return value_of(tensor_); }

void Mutable::set(const Value& value) const {
  require(tensor_.is_xla() && value.numel() == tensor_.numel(), "a tensor that it can update");
  Effects::current()->writes.emplace_back(
      tensor_, reshape(value.to(tensor_.scalar_type()), tensor_.sizes()));
}

void check_later(const Value& bad, const char* wanted) {
  if (bad.numel() > 0) Effects::current()->checks.emplace_back(bad, wanted);
}

}  // namespace firesteel::detail::xla
