#pragma once

#include "firesteel/devices/replay.h"

namespace firesteel::detail::cuda {

/// Its replays are CUDA graphs. In a build without CUDA's headers, it refuses every graph.
std::unique_ptr<Replayer> make_replayer(c10::Device device);

}  // namespace firesteel::detail::cuda
