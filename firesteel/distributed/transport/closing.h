#pragma once

// NCCL's connections must be closed before the process ends: a rank that just leaves can block the
// others, and LibTorch's threads would go on calling CUDA while it unloads.

#include <chrono>
#include <span>

#include "firesteel/core/api.h"
#include "firesteel/distributed/transport/backends.h"

namespace firesteel::detail {

using BackendPointer = c10::intrusive_ptr<c10d::Backend>;

/// Closes one after another. With `is_clean`, each first completes its transfers, and otherwise it
/// aborts them. Returns false if that takes longer than `patience`, as when a peer is gone.
FIRESTEEL_API bool close_backends(std::vector<BackendPointer> backends, bool is_clean,
                                  std::chrono::milliseconds patience);

/// Closes `backend` when the process exits, cleanly if its status is 0. Higher groups close first,
/// so that all ranks keep one order. Call it after the first transfer: CUDA has then asked for its
/// own clean-up at exit, which so comes later.
FIRESTEEL_API void close_at_exit(int64_t group, BackendPointer backend);

/// Closes that group's back end now, if `close_at_exit` has one.
FIRESTEEL_API void close_group(int64_t group, bool is_clean);

}  // namespace firesteel::detail
