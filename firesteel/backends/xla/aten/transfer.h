#pragma once

#include "firesteel/backends/xla/aten/storage.h"

/// Copies between the host and a device. Call them without the graph lock.
namespace firesteel::detail::xla {

/// The whole storage of `tensor`, on the CPU.
c10::Storage storage_to_host(const at::Tensor& tensor);

/// The tensor's values on the CPU, with any strides.
at::Tensor to_host(const at::Tensor& tensor);

/// `to.copy_(from)`, where at least one is on XLA.
void transfer(const at::Tensor& from, const at::Tensor& to);

/// A CPU tensor as a value on `device`. This one may be called with the lock.
Lazy upload(const at::Tensor& host, DeviceIndex device);

}  // namespace firesteel::detail::xla
