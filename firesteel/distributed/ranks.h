#pragma once

// Which process of a job this is. Outside a launcher, it is rank 0 of 1.

#include <c10/core/Device.h>

#include <string>
#include <vector>

#include "firesteel/core/api.h"

namespace firesteel::distributed {

FIRESTEEL_API int get_rank();
FIRESTEEL_API int get_world_size();
/// The rank among the processes of this host.
FIRESTEEL_API int get_local_rank();

/// These three wait, the first time, until all processes have started.
FIRESTEEL_API int get_node_rank();
FIRESTEEL_API int get_nnodes();
FIRESTEEL_API int get_nproc_per_node();

/// Whether this is the one process of its job that writes logs and checkpoints.
FIRESTEEL_API bool is_main_process();

/// `firesteel::device("auto")`, which on CUDA is the GPU of this local rank.
FIRESTEEL_API c10::Device device();
FIRESTEEL_API std::string hostname();

/// What carries the tensors of `device()`: "serial", "gloo" or "nccl".
FIRESTEEL_API std::string backend();
/// Those of "gloo" and "nccl" that this build has.
FIRESTEEL_API std::vector<std::string> available_backends();
/// Writes all of the above to stderr, as one line.
FIRESTEEL_API void show_config();

/// While it lives, this thread works as a job of one process would: engines and loaders share
/// nothing with the other ranks, and collectives on the world return their input.
class FIRESTEEL_API LocalScope {
 public:
  LocalScope();
  ~LocalScope();
  LocalScope(const LocalScope&) = delete;
  LocalScope& operator=(const LocalScope&) = delete;
};

}  // namespace firesteel::distributed

namespace firesteel::detail {

/// Whether there are other ranks, and this thread is in no LocalScope.
FIRESTEEL_API bool has_peers();

}  // namespace firesteel::detail
