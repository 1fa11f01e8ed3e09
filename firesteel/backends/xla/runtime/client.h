#pragma once

#include <c10/core/Device.h>

#include "firesteel/backends/xla/pjrt/client.h"
#include "firesteel/devices/properties.h"

/// The process's one PJRT client.
namespace firesteel::detail::xla {

using c10::DeviceIndex;

/// Starts the client on first use. If that fails it throws, and the next call tries again.
const pjrt::PluginClient& client();
bool client_is_started();

/// The driver's devices. With PJRT's driver, these start the client.
const std::vector<DeviceProperties>& device_properties();
int device_count();
/// Whether the devices are TPUs or GPUs, and not the CPU. Ask `is_tpu` only about what a TPU alone
/// needs.
bool is_accelerator();
bool is_tpu();
inline bool is_gpu() { return is_accelerator() && !is_tpu(); }

/// Starts the client.
const pjrt::Device& device_at(DeviceIndex index);

/// The device that an XLA tensor with no index goes to on this thread.
DeviceIndex& current_device();

}  // namespace firesteel::detail::xla
