#pragma once

#include <optional>
#include <string>
#include <vector>

#include "firesteel/devices/properties.h"

/// Asks an accelerator's compiler about devices that this machine need not have.
namespace firesteel::detail::xla {

/// What the compiler says of a program, on one device.
struct CompiledProgram {
  int64_t bytes = 0;  ///< With its arguments. If it does not fit, what it would need.
  bool fits = true;   ///< False if the compiler refused it for its size, as a TPU's does.
  std::optional<double> flops;
  std::optional<double> seconds;
  double compile_seconds = 0;
};

/// `target` is a TPU slice such as "v5e-4", or GPUs such as "h100-8". This loads its compiler, and
/// throws with the fix if that is missing.
std::vector<DeviceProperties> planned_devices(std::string_view target);

FIRESTEEL_API CompiledProgram compile_for(std::string_view target, const std::string& stablehlo,
                                          size_t parameter_count, int replicas = 1);

}  // namespace firesteel::detail::xla
