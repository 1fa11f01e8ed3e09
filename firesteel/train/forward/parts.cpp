#include "firesteel/train/forward/parts.h"

#include <algorithm>

namespace firesteel::detail {

c10::Device device_of_first(at::TensorList tensors) {
  const auto* const first = std::ranges::find_if(tensors, &at::Tensor::defined);
  return first != tensors.end() ? first->device() : c10::kCPU;
}

void describe_value(const Value& value, Parts& parts) {
  const NestingGuard guard;
  const auto add = [&](auto item) { walk_parts(item, parts, [](at::Tensor& /*tensor*/) {}); };
  add(value.kind());
  if (value.kind() == Value::Kind::boolean) add(value.as<bool>());
  if (value.kind() == Value::Kind::integer) add(value.as<int64_t>());
  if (value.kind() == Value::Kind::real) add(value.as<double>());
  if (value.kind() == Value::Kind::string) add(value.as<std::string>());
  if (value.kind() == Value::Kind::list) add(value.as<Value::List>());
  if (value.kind() == Value::Kind::dict) add(value.as<Dict>());
}

}  // namespace firesteel::detail
