#pragma once

#include <optional>

#include "firesteel/backends/xla/pjrt/description.h"

/// What the compiler knows of a program before it runs.
namespace firesteel::detail::xla::pjrt {

/// Bytes on one device.
struct ProgramMemory {
  int64_t code = 0;
  int64_t arguments = 0;
  int64_t outputs = 0;
  int64_t aliased = 0;  ///< Counted in both `arguments` and `outputs`.
  int64_t temporaries = 0;

  int64_t total() const { return code + arguments + outputs - aliased + temporaries; }
};

/// Nothing if the plugin does not say.
std::optional<ProgramMemory> memory_of(const Plugin& plugin, PJRT_Executable* executable);

/// Has "flops", "bytes accessed" and "optimal_seconds", as far as the plugin says.
NamedValues costs_of(const Plugin& plugin, PJRT_Executable* executable);

}  // namespace firesteel::detail::xla::pjrt
