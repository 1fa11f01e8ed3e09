#pragma once

#include "firesteel/devices/replay.h"

namespace firesteel::detail::xla {

/// Runs `body`, and makes one function of all its operators. A replay adds a call of it to the
/// pending graph, so the optimizer and the handlers still join the same program.
Recording record(at::TensorList inputs, RecordedBody body);

}  // namespace firesteel::detail::xla
