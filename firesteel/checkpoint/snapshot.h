#pragma once

#include <ATen/core/Tensor.h>

#include <atomic>
#include <future>
#include <optional>
#include <string>
#include <vector>

#include "firesteel/core/value.h"
#include "firesteel/io/process/forks.h"

namespace firesteel::detail {

/// The host memory that snapshots are copied into. Faulting in new pages takes several times as
/// long as the copy, so it is kept from one snapshot to the next, and can be faulted in before the
/// first.
class SnapshotMemory {
 public:
  SnapshotMemory() = default;
  SnapshotMemory(const SnapshotMemory&) = delete;
  SnapshotMemory& operator=(const SnapshotMemory&) = delete;
  ~SnapshotMemory() { stop_touching(); }

  /// Adds the buffers that it lacks for a snapshot of such tensors. A thread faults them in.
  void prepare(const std::vector<at::Tensor>& tensors);

  /// Returns a buffer of the type and shape of each tensor. It reuses those that no earlier
  /// snapshot still refers to, allocates the rest, and frees what is left over.
  std::vector<at::Tensor> buffers_for(const std::vector<at::Tensor>& tensors);

 private:
  void stop_touching();

  std::vector<at::Tensor> buffers_;
  std::atomic<bool> stop_ = false;
  BackgroundWork touching_;
};

/// `state` with its tensors copied to the host, so that training may go on. Ties are kept, and
/// meta tensors stay.
Dict host_snapshot(const Dict& state);

/// The same, in `memory`.
Dict host_snapshot(const Dict& state, SnapshotMemory& memory);

/// The dense tensors of `state`, that have values, with tied ones once.
std::vector<at::Tensor> distinct_tensors(const Dict& state);

}  // namespace firesteel::detail
