#pragma once

#include <c10/core/Allocator.h>

#include "firesteel/devices/replay.h"

namespace firesteel::detail::capture {

/// What the replays of one trainer share, since they never run at the same time.
struct Workspace {
  c10::DataPtr memory;
  size_t bytes = 0;
  /// A CUDA graph whose pool of memory the next one joins.
  std::weak_ptr<void> graph;
};

// As `xla_backend::record`. The workspace must outlive the replay.

/// If `tuned`, the replay uses Firesteel's kernels, and otherwise just the recorded operators.
Recording record_on_cpu(at::TensorList inputs, RecordedBody body, Workspace& workspace, bool tuned);

/// The replay keeps `inputs`, and copies each batch into them.
Recording record_on_cuda(c10::Device device, at::TensorList inputs, RecordedBody body,
                         Workspace& workspace);

}  // namespace firesteel::detail::capture
