#pragma once

// The small pieces of a .pt2 file's JSON. PyTorch's `torch/_export/serde/schema.py` defines them.

#include <c10/core/MemoryFormat.h>
#include <c10/core/ScalarType.h>

#include <array>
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
int64_t number_of(c10::ScalarType dtype);

/// The file numbers these from 1.
inline constexpr std::array kMemoryFormats = {
    c10::MemoryFormat::Contiguous, c10::MemoryFormat::ChannelsLast,
    c10::MemoryFormat::ChannelsLast3d, c10::MemoryFormat::Preserve};

/// The file's number for a dense layout.
inline constexpr int64_t kStridedLayout = 7;

/// A later minor version only adds to the schema, and what it adds is refused by name where it is
/// met.
inline constexpr int64_t kSchemaMajor = 8;

/// The key of what Firesteel keeps in the "custom" metadata of a program or a node, which Python
/// carries along.
inline constexpr const char* kOwnKey = "firesteel";
/// What that metadata has under the key. Empty for a file that Firesteel did not write.
Dict own_metadata(const Dict& metadata);

}  // namespace firesteel::detail::pt2
