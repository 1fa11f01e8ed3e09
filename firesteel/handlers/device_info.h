#pragma once

#include <c10/core/Device.h>

#include <optional>
#include <vector>

#include "firesteel/engine/engine_base.h"

namespace firesteel {

struct DeviceInfoOptions {
  /// The operations of one iteration, forward and backward. On a TPU the default is the compiler's
  /// count, and elsewhere there is none.
  std::optional<double> flops_per_iteration;
  /// By default, the device's published bf16 rate.
  std::optional<double> peak_flops;
};

/// Writes to `state.metrics`, in bytes, "memory/DEVICE/used", "free", "total" and "peak" for each
/// core of the device's kind, as in "memory/xla:1/free". Where the work and the peak rate are
/// known, it also writes "mfu": the share of that rate reached since the last event. It reads no
/// tensor.
class FIRESTEEL_API DeviceInfo {
 public:
  explicit DeviceInfo(c10::Device device, DeviceInfoOptions options = {});

  void attach(EngineBase& engine, const EventSet& on = events::iteration_completed.every(50) |
                                                       events::epoch_completed) const;

 private:
  c10::Device device_;
  DeviceInfoOptions options_;
};

/// Ignite's name.
using GpuInfo = DeviceInfo;

}  // namespace firesteel
