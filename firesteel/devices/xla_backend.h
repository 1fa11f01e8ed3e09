#pragma once

#include <c10/core/Device.h>

#include <string>
#include <vector>

#include "firesteel/devices/device.h"

/// The seam between devices/ and xla/, which defines these functions.
namespace firesteel::detail::xla_backend {

/// Whether the runtime drives a TPU, or would once started. Starts nothing.
bool targets_tpu();

/// Starts the runtime and counts its devices. Throws, with the fix, if it cannot start.
int device_count();

/// The device that an XLA tensor with no index goes to on this thread.
c10::DeviceIndex current_device();

void sync(c10::DeviceIndex device);
void wait(c10::DeviceIndex device);

XlaReport report();
std::vector<std::string> lowered_operators();

}  // namespace firesteel::detail::xla_backend
