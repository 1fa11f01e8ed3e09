#pragma once

#include <ATen/core/Tensor.h>

#include <ranges>
#include <tuple>
#include <type_traits>

#include "firesteel/core/value.h"

namespace firesteel::detail {

template <class T>
concept TupleLike = requires { std::tuple_size<std::remove_cvref_t<T>>::value; };

template <class T>
concept ExampleLike = requires(T& example) {
  typename std::remove_cvref_t<T>::DataType;
  example.data;
};

/// Calls `visit` on each tensor in a tensor, an Example, a tuple, an optional, a container or a
/// Value.
template <class T, class Visit>
void for_each_tensor(T& value, const Visit& visit) {
  if constexpr (std::derived_from<std::remove_cv_t<T>, at::Tensor>) {
    if (value.defined()) visit(value);
  } else if constexpr (std::same_as<T, Value>) {
    visit_tensors(value, [&](at::Tensor& tensor) { for_each_tensor(tensor, visit); });
  } else if constexpr (std::same_as<T, const Value>) {
    Value copy = value;
    visit_tensors(copy, [&](const at::Tensor& tensor) { for_each_tensor(tensor, visit); });
  } else if constexpr (std::same_as<T, Dict>) {
    for (const auto& entry : value) for_each_tensor(value[entry.first], visit);
  } else if constexpr (ExampleLike<T>) {
    for_each_tensor(value.data, visit);
    if constexpr (requires { value.target; }) for_each_tensor(value.target, visit);
  } else if constexpr (TupleLike<T>) {
    std::apply([&](auto&... parts) { (for_each_tensor(parts, visit), ...); }, value);
  } else if constexpr (requires { value.has_value(), *value; }) {
    if (value.has_value()) for_each_tensor(*value, visit);
  } else if constexpr (std::ranges::range<T>) {
    if constexpr (std::is_class_v<std::ranges::range_value_t<T>>) {
      for (auto& item : value) for_each_tensor(item, visit);
    }
  }
}

}  // namespace firesteel::detail
