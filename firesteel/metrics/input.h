#pragma once

#include <ATen/core/Tensor.h>

#include <concepts>
#include <tuple>
#include <type_traits>
#include <typeinfo>

#include "firesteel/core/api.h"
#include "firesteel/core/value.h"

namespace firesteel {
namespace detail {

struct StepNotes;

FIRESTEEL_API at::Tensor host_scalar(double value);

/// Refers to an object of any type, for the length of one update.
class FIRESTEEL_API AnyRef {
 public:
  AnyRef() = default;
  template <class T>
  static AnyRef to(const T& object) {
    return {&object, &typeid(T)};
  }

  template <class T>
  bool holds() const {
    return type_ != nullptr && *type_ == typeid(T);
  }
  template <class T>
  const T& as() const {
    if (!holds<T>()) refuse(typeid(T));
    return *static_cast<const T*>(object_);
  }

 private:
  AnyRef(const void* object, const std::type_info* type) : object_(object), type_(type) {}
  [[noreturn]] void refuse(const std::type_info& wanted) const;

  const void* object_ = nullptr;
  const std::type_info* type_ = nullptr;
};

template <class T>
concept TensorPair =
    std::tuple_size<T>::value == 2 && std::convertible_to<std::tuple_element_t<0, T>, at::Tensor> &&
    std::convertible_to<std::tuple_element_t<1, T>, at::Tensor>;

}  // namespace detail

/// One batch, as a metric sees it. Each metric reads the fields that it needs.
struct MetricInput {
  at::Tensor y_pred;
  at::Tensor y;
  at::Tensor mask;    ///< Optional, with the shape of `y` or of its first dimensions. 0 leaves out.
  at::Tensor groups;  ///< Each sample's group, for the fairness metrics.
  at::Tensor value;   ///< What averages read: the loss, or an output that is one tensor or number.
  detail::AnyRef output;  ///< What the fields were taken from: `output.as<T>()`.
  bool value_is_loss = false;
  /// The step had several predictions or targets, so `y_pred` is undefined until one is chosen.
  bool has_several_heads = false;
  const detail::StepNotes* notes = nullptr;  ///< Of the step, if the metric is attached.

  /// Reads a number, a tensor, a pair or tuple `(y_pred, y)`, or any struct, Dict or map with
  /// members named `y_pred`, `y`, `mask`, `groups` or `loss`. The result must not outlive `source`.
  template <class T>
  static MetricInput of(const T& source) {
    if constexpr (std::same_as<T, MetricInput>) {
      return source;
    } else {
      MetricInput input{.output = detail::AnyRef::to(source)};
      if constexpr (std::is_arithmetic_v<T> || std::same_as<T, at::Tensor>) {
        input.value = tensor_of(source);
      } else if constexpr (detail::TensorPair<T>) {
        input.y_pred = std::get<0>(source);
        input.y = std::get<1>(source);
      } else if constexpr (requires { source.contains(std::string()), source.at(std::string()); }) {
        const auto entry = [&](const char* name) {
          return source.contains(name) ? tensor_of_entry(source.at(name)) : at::Tensor();
        };
        input = {entry("y_pred"), entry("y"),   entry("mask"), entry("groups"),
                 entry("loss"),   input.output, true};
      } else {
        input.value_is_loss = requires { source.loss; };
        if constexpr (requires { tensor_of(source.y_pred); })
          input.y_pred = tensor_of(source.y_pred);
        if constexpr (requires { tensor_of(source.y); }) input.y = tensor_of(source.y);
        if constexpr (requires { tensor_of(source.mask); }) input.mask = tensor_of(source.mask);
        if constexpr (requires { tensor_of(source.groups); })
          input.groups = tensor_of(source.groups);
        if constexpr (requires { tensor_of(source.loss); }) input.value = tensor_of(source.loss);
      }
      return input;
    }
  }

 private:
  static at::Tensor tensor_of(const at::Tensor& tensor) { return tensor; }
  static at::Tensor tensor_of(double number) { return detail::host_scalar(number); }
  template <class Entry>
  static at::Tensor tensor_of_entry(const Entry& entry) {
    if constexpr (std::convertible_to<Entry, Value>) {
      const Value& value = entry;
      if (value.kind() == Value::Kind::tensor) return value.as<at::Tensor>();
      if (value.is_number()) return tensor_of(value.as<double>());
    }
    return {};
  }
};

}  // namespace firesteel
