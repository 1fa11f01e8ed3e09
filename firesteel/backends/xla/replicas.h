#pragma once

#include <ATen/core/Tensor.h>

#include <optional>

/// What the library needs to share a step among XLA devices, on one host or on several.
namespace firesteel::detail::xla {

/// How many replicas there are from the device `first` on: `wanted`, or else all, on every host.
/// Throws if there are fewer devices.
int64_t count_replicas(c10::DeviceIndex first, std::optional<int64_t> wanted);

/// Replaces `tensor` with one of the same values whose rows are dealt out to that many replicas.
void split(at::Tensor& tensor, int64_t replicas);

/// This process's place among the hosts, from 0, if the runtime has started and joined several.
std::optional<int> host_index();

}  // namespace firesteel::detail::xla
