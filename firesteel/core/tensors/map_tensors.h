#pragma once

#include <ATen/core/Tensor.h>

#include "firesteel/core/value.h"

namespace firesteel::detail {

/// `value` with each of its tensors, however deep, replaced by what `change` makes of it.
template <class F>
Value map_tensors(const Value& value, const F& change) {
  const NestingGuard guard;
  if (value.kind() == Value::Kind::tensor) return change(value.as<at::Tensor>());
  if (value.kind() == Value::Kind::list) {
    Value::List list;
    for (const Value& item : value.as<Value::List>()) list.push_back(map_tensors(item, change));
    return list;
  }
  if (value.kind() == Value::Kind::dict) {
    Dict dict;
    for (const auto& [name, item] : value.as<Dict>()) dict[name] = map_tensors(item, change);
    return dict;
  }
  return value;
}

}  // namespace firesteel::detail
