#pragma once

// At its first backward pass, autograd starts a thread for each device that any kind of device
// reports, and from then on a forked child can neither run a backward pass nor exit. So XLA reports
// no devices until the program makes a tensor on one.

#include <c10/core/Device.h>

namespace firesteel::detail::xla {

/// The number of devices that autograd is to start threads for.
c10::DeviceIndex devices_for_autograd();

/// Makes later backward passes have those threads, even if earlier ones ran without.
void give_autograd_threads();

}  // namespace firesteel::detail::xla
