#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <optional>
#include <span>
#include <vector>

/// What the hosts of a slice tell each other. It travels through the devices, so it needs no
/// address. Every host makes the same calls in the same order, except for `host_index`.
namespace firesteel::detail::xla {

/// This process's place among the hosts, from 0, if the runtime has started and joined several.
std::optional<int> host_index();

/// Sends this host's numbers to all, and does not wait. The result waits, and gives the numbers of
/// each device's host, one device after the other.
std::function<std::vector<int64_t>()> start_gather(std::span<const int64_t> own);

/// The first host's values of a vector, bit for bit, on xla:0. Its elements have at most 32 bits.
at::Tensor vector_of_first_host(const at::Tensor& own);

/// If other hosts have joined, and no device has been used yet, gives LibTorch's generator the
/// first host's state.
void share_first_seed();

/// Launches what is pending, and makes each tensor that is split among the hosts whole on all. What
/// a host computes from them afterwards does not involve the others.
void end_shared_work();

/// Digests of what this host has done with the others.
struct WorkDigests {
  int64_t programs = 0;
  /// Of the tensors that new programs only read.
  int64_t constants = 0;
  /// Of the first and of the last tensor of the batch that was watched, or 0.
  int64_t inputs = 0;
  int64_t targets = 0;
};
/// Those since the last call.
WorkDigests take_work_digests();

/// Makes the digests cover the next batch that is uploaded for all hosts.
void watch_next_batch();

}  // namespace firesteel::detail::xla
