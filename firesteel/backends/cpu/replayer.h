#pragma once

#include "firesteel/devices/replay.h"

namespace firesteel::detail::cpu {

/// Its replays are lists of kernels on planned memory, which replay/ makes. If `is_tuned`, they use
/// Firesteel's kernels where those fit, and otherwise just the operators of the graph.
std::unique_ptr<Replayer> make_replayer(bool is_tuned);

}  // namespace firesteel::detail::cpu
