#pragma once

#include <optional>
#include <string>

#include "firesteel/backends/xla/tpu/generations.h"

/// Asks libtpu's compiler about slices that this machine need not have.
namespace firesteel::detail::xla {

/// What the TPU compiler says of a program, on one device.
struct CompiledProgram {
  int64_t bytes = 0;  ///< With its arguments. If it does not fit, what it would need.
  bool fits = true;
  std::optional<double> flops;
  std::optional<double> seconds;
};

FIRESTEEL_API CompiledProgram compile_for(const Slice& slice, const std::string& stablehlo,
                                          size_t parameter_count, int replicas = 1);

}  // namespace firesteel::detail::xla
