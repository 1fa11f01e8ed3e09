#pragma once

// A batch or a prediction of any type, as the list of tensors that a recording takes or gives.

#include <ATen/core/Tensor.h>
#include <c10/util/FunctionRef.h>
#include <c10/util/SmallVector.h>

#include <bit>
#include <memory>
#include <typeinfo>

#include "firesteel/data/for_each_tensor.h"
#include "firesteel/optim/count.h"

namespace firesteel::detail {

struct Parts {
  c10::SmallVector<at::Tensor, 4> tensors;
  /// All else that there is: lengths, numbers and the characters of strings.
  c10::SmallVector<int64_t, 4> structure;
  /// Whether something is of a type that cannot be looked into.
  bool is_opaque = false;
};

/// Adds all of `value` but its tensors to `parts.structure`.
FIRESTEEL_API void describe_value(const Value& value, Parts& parts);

/// The device of the first tensor that is defined, or else the CPU.
c10::Device device_of_first(at::TensorList tensors);

/// Calls `visit` on each tensor, defined or not, and describes the rest in `parts`.
template <class T, class Visit>
void walk_parts(T& value, Parts& parts, const Visit& visit) {
  using Plain = std::remove_cv_t<T>;
  if constexpr (std::same_as<T, at::Tensor>) {
    visit(value);
  } else if constexpr (std::is_floating_point_v<T>) {
    parts.structure.push_back(std::bit_cast<int64_t>(static_cast<double>(value)));
  } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
    parts.structure.push_back(static_cast<int64_t>(value));
  } else if constexpr (std::same_as<T, Value>) {
    describe_value(value, parts);
    visit_tensors(value, visit);
  } else if constexpr (std::same_as<T, Dict>) {
    parts.structure.push_back(std::ssize(value));
    for (const auto& entry : value) {
      walk_parts(entry.first, parts, visit);
      walk_parts(value[entry.first], parts, visit);
    }
  } else if constexpr (ExampleLike<T>) {
    walk_parts(value.data, parts, visit);
    if constexpr (requires { value.target; }) walk_parts(value.target, parts, visit);
  } else if constexpr (TupleLike<T>) {
    std::apply([&](auto&... items) { (walk_parts(items, parts, visit), ...); }, value);
  } else if constexpr (requires { value.has_value(), *value; }) {
    parts.structure.push_back(value.has_value());
    if (value.has_value()) walk_parts(*value, parts, visit);
  } else if constexpr (std::ranges::range<T> && !std::ranges::view<Plain> && requires {
                         requires std::is_lvalue_reference_v<decltype(*std::ranges::begin(value))>;
                       }) {
    parts.structure.push_back(std::ranges::distance(value));
    for (auto& item : value) walk_parts(item, parts, visit);
  } else if constexpr (!std::is_empty_v<T>) {
    parts.is_opaque = true;
  }
}

/// Moves the tensors out of `value`.
template <class T>
Parts take_parts(T& value) {
  Parts parts;
  walk_parts(value, parts, [&](at::Tensor& tensor) { parts.tensors.push_back(std::move(tensor)); });
  return parts;
}

template <class T>
size_t count_parts(T& value) {
  Parts ignored;
  size_t count = 0;
  walk_parts(value, ignored, [&](at::Tensor& /*tensor*/) { ++count; });
  return count;
}

/// Undoes `take_parts`, with these tensors.
template <class T>
T with_parts(T shell, at::TensorList tensors) {
  Parts ignored;
  const auto* next = tensors.begin();
  walk_parts(shell, ignored, [&](at::Tensor& tensor) { tensor = *next++; });
  return shell;
}

struct Prediction {
  at::Tensor loss;
  Parts parts;
  /// `y_pred` without its parts.
  std::shared_ptr<const void> shell;
  /// What the loss divides by, if that is needed and known.
  std::optional<Count> count{};
  /// Whether this pass did something that later ones will not, so that a trace of it serves once.
  bool is_unlike_later = false;
};

/// From the parts of `(x, y)`, through the model and the loss.
using ForwardPass = c10::function_ref<Prediction(at::TensorList)>;

/// Returns `function(inputs)`, by way of code that does not know their types. `core` gets the parts
/// of `inputs` and the function as a ForwardPass, and calls that or a replay of it.
template <class Inputs, class Function, class Core>
auto call_in_parts(Inputs inputs, const Function& function, const Core& core) {
  using Output = std::decay_t<std::invoke_result_t<const Function&, const Inputs&>>;
  // Two types may have parts that look alike, and must not share a recording.
  static const auto type = static_cast<int64_t>(typeid(Inputs).hash_code());
  Parts parts = take_parts(inputs);
  parts.structure.push_back(type);
  const Prediction made = core(parts, [&](at::TensorList tensors) {
    const auto kept = std::make_shared<Output>(function(with_parts(inputs, tensors)));
    return Prediction{.parts = take_parts(*kept), .shell = kept};
  });
  return with_parts(*static_cast<const Output*>(made.shell.get()), made.parts.tensors);
}

}  // namespace firesteel::detail
