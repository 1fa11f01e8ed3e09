#include "firesteel/backends/xla/aten/arguments.h"

#include <ATen/native/TypeProperties.h>

#include "firesteel/backends/xla/aten/transfer.h"

namespace firesteel::detail::xla {

Lazy value_of(const c10::IValue& tensor) {
  if (tensor.isNone() || !tensor.toTensor().defined()) return {};
  const at::Tensor& given = tensor.toTensor();
  if (given.is_xla()) return read(given);
  return given.dim() == 0 ? input(given.item(), given.scalar_type())
                          : upload(given, xla_thread().effects->device);
}

bool Promotable::defined() const {
  return value_->isTensor() ? value_->toTensor().defined() : !value_->isNone();
}

ScalarType Promotable::dtype() const {
  return value_->isTensor() ? value_->toTensor().scalar_type() : result_type(*this);
}

std::optional<Scalar> Promotable::number() const {
  if (!value_->isTensor()) return value_->toScalar();
  const at::Tensor& tensor = value_->toTensor();
  return tensor.is_xla() || tensor.dim() > 0 ? std::nullopt : std::optional(tensor.item());
}

Lazy Promotable::to(ScalarType dtype) const {
  if (!defined()) return {};
  const std::optional<Scalar> given = number();
  return given ? input(*given, dtype) : value_of(*value_).to(dtype);
}

ScalarType result_type(c10::ArrayRef<Promotable> inputs) {
  at::native::ResultTypeState state;
  for (const Promotable& given : inputs) {
    if (!given.defined()) continue;
    const c10::IValue& value = given.boxed();
    state = value.isTensor() ? at::native::update_result_type_state(value.toTensor(), state)
                             : at::native::update_result_type_state(value.toScalar(), state);
  }
  return at::native::result_type(state);
}

Lazy Mutable::get() const { return value_of(tensor_); }

void Mutable::set(const Lazy& value) const {
  require(tensor_.is_xla() && value.numel() == tensor_.numel(), "a tensor that it can update");
  xla_thread().effects->writes.emplace_back(
      tensor_, reshape(value.to(tensor_.scalar_type()), tensor_.sizes()));
}

void check_later(const Lazy& bad, const char* wanted) {
  if (bad.numel() > 0) xla_thread().effects->checks.emplace_back(bad, wanted);
}

}  // namespace firesteel::detail::xla
