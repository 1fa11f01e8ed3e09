#pragma once

// The small pieces of a .pt2 file's JSON. PyTorch's `torch/_export/serde/schema.py` defines them.

#include <c10/core/ScalarType.h>

#include <string>

#include "firesteel/core/value.h"

namespace firesteel::detail::pt2 {

/// A union: an object with one key, which says what its value is.
struct Tagged {
  explicit Tagged(const Value& value);

  const std::string& tag;
  const Value& value;

 private:
  explicit Tagged(const Dict::Entry& entry) : tag(entry.first), value(entry.second) {}
};

inline const Dict& object_at(const Dict& object, std::string_view key) {
  return object.get<Dict>(key);
}
inline const Value::List& list_at(const Dict& object, std::string_view key) {
  return object.get<Value::List>(key);
}
inline const std::string& text_at(const Dict& object, std::string_view key) {
  return object.get<std::string>(key);
}

/// The file has its own numbers for dtypes, and they are not LibTorch's.
c10::ScalarType dtype_of(const Value& number);

/// The file's number for a dense layout.
inline constexpr int64_t kStridedLayout = 7;

}  // namespace firesteel::detail::pt2
