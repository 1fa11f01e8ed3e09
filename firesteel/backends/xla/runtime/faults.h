#pragma once

#include "firesteel/backends/xla/lazy/lazy.h"
#include "firesteel/backends/xla/runtime/client.h"

/// Errors that depend on values, such as an index out of range. Waiting for them would stall every
/// step, so the device gathers them, and the next read throws. All calls need the graph lock.
namespace firesteel::detail::xla {

/// A fault's code, an int32 that is 0 for none: `code` if that is one, or else this check's, if any
/// element of `bad` is true. `source` is the operator, and `wanted` a string literal that completes
/// "expected ...".
Lazy first_fault(const Lazy& code, const Lazy& bad, const char* source, const char* wanted);

void record_fault(DeviceIndex device, const Lazy& code);

/// Throws a fault that the programs launched so far have met, once. It waits for them if any had a
/// check.
void throw_fault(DeviceIndex device);

/// Launches the checks that this thread has asked for, on any device, and throws a fault as above.
/// A thread that has asked for none does not wait, and does not take another thread's error.
void throw_faults_of_this_thread();

}  // namespace firesteel::detail::xla
