#pragma once

#include "firesteel/devices/replay.h"

namespace firesteel::detail::xla {

/// Each of its replays is one function. A run adds a call of it to the pending graph, so whatever
/// the handlers compute still joins the same program.
std::unique_ptr<Replayer> make_replayer(c10::DeviceIndex device);

}  // namespace firesteel::detail::xla
