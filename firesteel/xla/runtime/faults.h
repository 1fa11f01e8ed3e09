#pragma once

#include "firesteel/xla/graph/value.h"
#include "firesteel/xla/runtime/client.h"

/// Errors that depend on values, such as an index out of range. Waiting for them would stall every
/// step, so the device gathers them, and the next read throws. Both calls need the graph lock.
namespace firesteel::detail::xla {

/// Records a fault if any element of `bad` is true. `source` is the operator, and `wanted` a string
/// literal that completes "expected ...".
void record_check(DeviceIndex device, const Value& bad, const char* source, const char* wanted);

/// Throws a fault that the programs launched so far have met, once. It waits for them if any had a
/// check.
void throw_fault(DeviceIndex device);

}  // namespace firesteel::detail::xla
