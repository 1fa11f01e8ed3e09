#pragma once

#include <ATen/core/Tensor.h>

#include <concepts>
#include <functional>
#include <ranges>
#include <tuple>

#include "firesteel/engine/engine_base.h"

namespace firesteel::detail {

/// An engine's output as a Value: a number, a tensor, a tuple or container of them, or a Dict of
/// the members `loss`, `y_pred` and `y`.
template <class T>
Value to_value(const T& output) {
  if constexpr (std::ranges::range<T> && !std::convertible_to<T, std::string> &&
                !std::same_as<T, Dict>) {
    Value::List items;
    for (const auto& item : output) items.push_back(to_value(item));
    return items;
  } else if constexpr (std::convertible_to<T, Value>) {
    return output;
  } else if constexpr (requires { std::tuple_size<T>::value; }) {
    return std::apply([](const auto&... items) { return Value::List{to_value(items)...}; }, output);
  } else {
    static_assert(
        requires { output.loss; } || requires { output.y_pred; },
        "this handler cannot read the engine's output; give attach a transform");
    Dict members;
    if constexpr (requires { output.loss; }) members["loss"] = to_value(output.loss);
    if constexpr (requires { output.y_pred; }) members["y_pred"] = to_value(output.y_pred);
    if constexpr (requires { output.y; }) members["y"] = to_value(output.y);
    return members;
  }
}

/// Picks the member `loss` if there is one, and otherwise the whole output.
struct LossOrWhole {
  template <class T>
  const auto& operator()(const T& output) const {
    if constexpr (requires { output.loss; }) {
      return output.loss;
    } else {
      return output;
    }
  }
};

using ValueReader = std::function<Value(const EngineBase&)>;

template <std::derived_from<EngineBase> Engine, class Transform>
ValueReader value_reader(Transform transform) {
  return [transform](const EngineBase& engine) {
    return to_value(transform(static_cast<const Engine&>(engine).state().output));
  };
}

}  // namespace firesteel::detail
