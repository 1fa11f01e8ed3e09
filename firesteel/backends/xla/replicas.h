#pragma once

#include <ATen/core/Tensor.h>

#include <optional>

/// What the library needs to share a step among XLA devices, on one host or on several.
namespace firesteel::detail::xla {

/// How many replicas there are from the device `first` on: `wanted`, or else all, on every host.
/// With `on_this_host`, all are those of this host. Throws if there are fewer devices.
int64_t count_replicas(c10::DeviceIndex first, std::optional<int64_t> wanted, bool on_this_host);

/// Replaces `tensor` with one of the same values whose rows are dealt out to that many replicas.
void split(at::Tensor& tensor, int64_t replicas);

}  // namespace firesteel::detail::xla
