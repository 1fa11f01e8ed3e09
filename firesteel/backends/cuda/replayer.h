#pragma once

#include <mutex>

#include "firesteel/backends/cuda/graph_stream.h"

namespace firesteel::detail::cuda {

/// Its replays are CUDA graphs. In a build without CUDA's headers, it refuses every graph.
std::unique_ptr<Replayer> make_replayer(c10::Device device);

/// Its replays are graphs of `stream`.
FIRESTEEL_API std::unique_ptr<Replayer> make_graph_replayer(c10::Device device,
                                                            std::unique_ptr<GraphStream> stream);

/// Held during each capture, and by whatever must not happen during one, on any thread.
std::recursive_mutex& capture_mutex();

}  // namespace firesteel::detail::cuda
