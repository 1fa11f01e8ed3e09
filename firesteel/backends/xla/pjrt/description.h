#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "firesteel/backends/xla/pjrt/plugin.h"

namespace firesteel::detail::xla::pjrt {

using NamedValue = std::variant<std::string, int64_t, std::vector<int64_t>, double, bool>;
using NamedValues = std::map<std::string, NamedValue>;

NamedValues read_named_values(const PJRT_NamedValue* values, size_t count);

/// The result points into `values`.
std::vector<PJRT_NamedValue> to_named_values(const NamedValues& values);

template <class T>
std::optional<T> find_value(const NamedValues& values, const std::string& name) {
  const auto found = values.find(name);
  const T* const value = found == values.end() ? nullptr : std::get_if<T>(&found->second);
  return value != nullptr ? std::optional(*value) : std::nullopt;
}

/// What a plugin says of a device, whether or not this machine has it.
struct Description {
  int id = 0;  ///< Unique among all hosts.
  int process = 0;
  std::string kind;  ///< As in "cpu", "TPU v5 lite" or "NVIDIA H200".
  NamedValues attributes;
};

Description describe(const Plugin& plugin, PJRT_DeviceDescription* description);

}  // namespace firesteel::detail::xla::pjrt
