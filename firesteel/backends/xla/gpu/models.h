#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "firesteel/core/api.h"

/// The GPUs that a step can be compiled for without holding one.
namespace firesteel::detail {

struct GpuModel {
  std::string_view name;  ///< As in "h100".
  std::string_view kind;  ///< The driver's name.
  int capability;         ///< The major part; the minor is 0.
  int cores;
  int units_per_core;
  double gigahertz;
  int64_t shared_bytes_per_core;
  int64_t cache_bytes;
  int64_t bytes_per_second;
  int64_t memory_bytes;
};

struct GpuGroup {
  const GpuModel* model;
  int64_t count;
};

/// Reads a model and a number of GPUs, such as "h100-8".
FIRESTEEL_API GpuGroup parse_gpus(std::string_view text);

/// Whether `text` is meant for `parse_gpus`, and not as a TPU slice. It may still be wrong.
bool names_gpus(std::string_view text);

/// What XLA's compiler asks of a GPU that it cannot see: a GpuTargetConfigProto, as text.
FIRESTEEL_API std::string target_config(const GpuModel& model);

}  // namespace firesteel::detail
