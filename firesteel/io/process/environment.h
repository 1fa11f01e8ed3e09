#pragma once

// How Firesteel reads its environment. A variable that is empty counts as not set.

#include <cstdlib>
#include <optional>
#include <string>
#include <string_view>

namespace firesteel::detail {

/// Empty if it is not set.
inline std::string_view environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

inline std::optional<std::string> optional_variable(const char* name) {
  const std::string_view value = environment_variable(name);
  return value.empty() ? std::nullopt : std::optional<std::string>(value);
}

}  // namespace firesteel::detail
