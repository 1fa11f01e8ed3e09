#pragma once

// The hosts of a TPU slice. Each runs the whole program on the whole data, and is rank 0 of 1. They
// share no gradients or metrics here, only what keeps them alike.

#include <ATen/core/Tensor.h>
#include <c10/util/FunctionRef.h>

#include <functional>
#include <string>
#include <vector>

#include "firesteel/distributed/agreement.h"

namespace firesteel::detail {

/// Whether there are other hosts, no launcher has made them ranks, and this thread is in no
/// LocalScope. All below but the last two need it, and must be called on every host.
bool has_peer_hosts();

/// An agreement that is on its way through the devices, behind the programs that were launched
/// before it. To begin one does not wait for them, and to read it does.
class HostVote {
 public:
  HostVote(std::string_view what, const Agreement& own);

  /// Throws on every host if they were at different places, or had done different work.
  Agreement largest();
  /// It makes no such check, so a host may ask without the others.
  Agreement smallest();

 private:
  std::pair<int64_t, int64_t> range_of(size_t field);

  std::string what_;
  std::function<std::vector<int64_t>()> fetch_;
  std::vector<int64_t> ballots_;
};

/// As `value_of_main`.
Value value_of_first_host(const Value& value, std::string_view what);

/// As that, for a small value that is seldom different. It is sent only if it is.
Value same_as_first_host(const Value& value, std::string_view what);

/// Overwrites `tensors` with the first host's.
void take_from_first_host(at::TensorList tensors, std::string_view what);

/// Whether there are other hosts, and this thread works without them.
bool works_apart_from_hosts();

/// Runs `work`, which not all hosts run. It joins no program of theirs, and leaves the random
/// numbers as they were. If a step is under way, all hosts must call `mark_step_boundary` first.
void run_apart_from_hosts(c10::function_ref<void()> work);

}  // namespace firesteel::detail
