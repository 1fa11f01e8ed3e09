#pragma once

#include <span>
#include <string>
#include <unordered_map>

namespace firesteel::detail {

/// Finds columns by name. The names must outlive it.
class ColumnIndex {
 public:
  explicit ColumnIndex(std::span<const std::string> names);

  /// Refuses a name that no column has, or several, and then ends the message with `advice`.
  size_t position_of(const std::string& name, std::string_view advice = "") const;

 private:
  struct Entry {
    size_t position = 0;
    size_t count = 0;
  };

  std::span<const std::string> names_;
  std::unordered_map<std::string, Entry> entries_;
};

}  // namespace firesteel::detail
