#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>
#include <c10/util/accumulate.h>

#include <optional>
#include <vector>

#include "firesteel/backends/xla/lazy/structured.h"

/// The types that a lowering's parameters may have, one for each argument of its schema.
namespace firesteel::detail::xla {

/// A tensor. An optional one that was not given is not `defined()`.
using Arg = const Lazy&;
using Number = const Scalar&;
using IntList = IntArrayRef;  ///< Empty for None.
using MaybeIntList = const std::optional<Shape>&;
using MaybeDtype = std::optional<ScalarType>;

/// An argument that the lowering does not read.
struct Unused {};

/// A tensor or a number that takes part in type promotion. A number becomes an input of the
/// program.
class Promotable {
 public:
  explicit Promotable(const c10::IValue& value) : value_(&value) {}

  bool defined() const;
  ScalarType dtype() const;
  /// The number, if it is one or a CPU tensor of one.
  std::optional<Scalar> number() const;
  Lazy to(ScalarType dtype) const;
  const c10::IValue& boxed() const { return *value_; }

 private:
  const c10::IValue* value_;
};

/// PyTorch's promoted type of those that are defined.
ScalarType result_type(c10::ArrayRef<Promotable> inputs);

/// A tensor that the operator changes besides its results. The write happens once the lowering has
/// succeeded.
class Mutable {
 public:
  explicit Mutable(at::Tensor tensor) : tensor_(std::move(tensor)) {}

  bool defined() const { return tensor_.defined(); }
  Lazy get() const;
  /// `value` is converted to the tensor's dtype.
  void set(const Lazy& value) const;

 private:
  at::Tensor tensor_;
};

/// A tensor of which only the type is wanted, such as the `out` of a factory.
struct Like {
  ScalarType dtype;
  IntArrayRef shape;
};

/// Throws at the next read if any element of `bad` is true. `wanted` is a string literal that
/// completes "expected ...".
void check_later(const Lazy& bad, const char* wanted);

/// What the lowering that this thread is running has asked for.
struct LoweringEffects {
  c10::DeviceIndex device = 0;
  std::vector<std::pair<at::Tensor, Lazy>> writes;
  std::vector<std::pair<Lazy, const char*>> checks;
};

Lazy value_of(const c10::IValue& tensor);

template <class T>
struct Unpack {
  static T from(const c10::IValue& value) { return value.to<T>(); }
};
template <>
struct Unpack<Lazy> {
  static Lazy from(const c10::IValue& value) { return value_of(value); }
};
template <>
struct Unpack<Shape> {
  static Shape from(const c10::IValue& value) {
    return value.isNone() ? Shape() : value.toDimVector();
  }
};
template <>
struct Unpack<IntArrayRef> : Unpack<Shape> {};
template <>
struct Unpack<Unused> {
  static Unused from(const c10::IValue& /*value*/) { return {}; }
};
template <>
struct Unpack<Promotable> {
  static Promotable from(const c10::IValue& value) { return Promotable(value); }
};
template <>
struct Unpack<Mutable> {
  static Mutable from(const c10::IValue& value) {
    return Mutable(value.isNone() ? at::Tensor() : value.toTensor());
  }
};
template <>
struct Unpack<Like> {
  static Like from(const c10::IValue& value) {
    return {value.toTensor().scalar_type(), value.toTensor().sizes()};
  }
};
template <class T>
struct Unpack<std::optional<T>> {
  static std::optional<T> from(const c10::IValue& value) {
    return value.isNone() ? std::nullopt : std::optional<T>(Unpack<T>::from(value));
  }
};
template <class T>
struct Unpack<std::vector<T>> {
  static std::vector<T> from(const c10::IValue& value) {
    std::vector<T> items;
    for (const c10::IValue& item : value.toListRef()) items.push_back(Unpack<T>::from(item));
    return items;
  }
};

}  // namespace firesteel::detail::xla
