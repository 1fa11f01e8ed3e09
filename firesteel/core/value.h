#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <iosfwd>
#include <list>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "firesteel/core/api.h"

namespace at {
class Tensor;
}

namespace firesteel {

class Value;

namespace detail {
/// Calls `visit` on each tensor in `value`, however deep. Assigning to one changes only `value`.
FIRESTEEL_API void visit_tensors(Value& value, const std::function<void(at::Tensor&)>& visit);

/// A function that recurses over a Value holds one of these in each call. It throws for a value
/// that nests past the limit, which would otherwise overflow the stack.
class FIRESTEEL_API NestingGuard {
 public:
  NestingGuard();
  NestingGuard(const NestingGuard&) = delete;
  NestingGuard& operator=(const NestingGuard&) = delete;
  ~NestingGuard();
};
}  // namespace detail

/// Named values, in the order of insertion. It holds saved state and an engine's metrics. A
/// reference to an entry stays valid until that entry is erased.
class FIRESTEEL_API Dict {
 public:
  using Entry = std::pair<std::string, Value>;
  using const_iterator = std::list<Entry>::const_iterator;

  Dict();
  Dict(std::initializer_list<Entry> entries);
  Dict(const Dict& other);
  Dict(Dict&& other) noexcept;
  Dict& operator=(const Dict& other);
  Dict& operator=(Dict&& other) noexcept;
  ~Dict();

  /// The value of that name, which is added as null if it is missing.
  Value& operator[](std::string_view name);
  /// The value of that name. If there is none, the error lists the names that there are.
  const Value& at(std::string_view name) const;
  const Value* find(std::string_view name) const;
  bool contains(std::string_view name) const { return find(name) != nullptr; }
  /// `at(name).as<T>()`, with the name in any error.
  template <class T>
  decltype(auto) get(std::string_view name) const;

  void erase(std::string_view name);
  void clear();
  size_t size() const;
  bool empty() const { return size() == 0; }
  const_iterator begin() const;
  const_iterator end() const;

 private:
  struct Entries;
  std::unique_ptr<Entries> entries_;  // Null when empty.
};

/// Null, a number, a string, a tensor, or a list or Dict of values. A tensor is shared, not copied.
class FIRESTEEL_API Value {
 public:
  using List = std::vector<Value>;
  enum class Kind : uint8_t { null, boolean, integer, real, string, tensor, list, dict };

  Value() = default;
  template <std::same_as<bool> T>
  Value(T value) : data_(value) {}
  template <std::integral T>
    requires(!std::same_as<T, bool>)
  Value(T value) : data_(static_cast<int64_t>(value)) {}
  template <std::floating_point T>
  Value(T value) : data_(static_cast<double>(value)) {}
  Value(std::string value) : data_(std::move(value)) {}
  Value(const char* value) : data_(std::string(value)) {}
  /// An undefined tensor gives null.
  Value(const at::Tensor& value);
  Value(List value) : data_(std::move(value)) {}
  Value(Dict value) : data_(std::move(value)) {}
  template <class T>
    requires(!std::same_as<T, Value>)
  Value(const std::vector<T>& values) : data_(List(values.begin(), values.end())) {}

  Value(const Value& other);
  Value(Value&& other) noexcept = default;
  ~Value();
  /// `other` may be a part of this value.
  Value& operator=(Value other) noexcept {
    data_ = std::move(other.data_);
    return *this;
  }

  Kind kind() const { return static_cast<Kind>(data_.index()); }
  bool is_null() const { return kind() == Kind::null; }
  /// Whether `as<double>()` works: it is a number, or a tensor of one element.
  bool is_number() const;

  /// The value as a bool, an integer, a real, a std::string, an at::Tensor, a Dict, a List or a
  /// std::vector of any of them. Reading a tensor as a number waits for its device; null reads as
  /// an undefined tensor. A wrong kind is an error, in which `name` stands for the value.
  template <class T>
  decltype(auto) as(std::string_view name = "the value") const {
    if constexpr (std::same_as<T, bool>) {
      return as_boolean(name);
    } else if constexpr (std::integral<T>) {
      return static_cast<T>(as_integer(name));
    } else if constexpr (std::floating_point<T>) {
      return static_cast<T>(as_real(name));
    } else if constexpr (std::same_as<T, std::string>) {
      return as_string(name);
    } else if constexpr (std::same_as<T, at::Tensor>) {
      return as_tensor(name);
    } else if constexpr (std::same_as<T, Dict>) {
      return as_dict(name);
    } else if constexpr (std::same_as<T, List>) {
      return as_list(name);
    } else {
      T items;
      for (const Value& item : as_list(name))
        items.push_back(item.as<typename T::value_type>(name));
      return items;
    }
  }

 private:
  friend void detail::visit_tensors(Value& value, const std::function<void(at::Tensor&)>& visit);

  bool as_boolean(std::string_view name) const;
  int64_t as_integer(std::string_view name) const;
  double as_real(std::string_view name) const;
  const std::string& as_string(std::string_view name) const;
  const at::Tensor& as_tensor(std::string_view name) const;
  const List& as_list(std::string_view name) const;
  const Dict& as_dict(std::string_view name) const;
  template <class T>
  const T& held(std::string_view name, Kind wanted) const;

  std::variant<std::monostate, bool, int64_t, double, std::string,
               std::shared_ptr<const at::Tensor>, List, Dict>
      data_;
};

template <class T>
decltype(auto) Dict::get(std::string_view name) const {
  return at(name).template as<T>(name);
}

FIRESTEEL_API std::ostream& operator<<(std::ostream& out, const Value& value);
FIRESTEEL_API std::ostream& operator<<(std::ostream& out, const Dict& dict);

}  // namespace firesteel
