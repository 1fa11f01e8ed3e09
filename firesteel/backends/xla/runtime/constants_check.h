#pragma once

#include "firesteel/backends/xla/runtime/linearization.h"

/// XLA takes it for granted that a whole tensor is the same on every host. The trainer makes its
/// model's weights so, and does not know all that a step reads, such as a frozen teacher's.
namespace firesteel::detail::xla {

/// Call it before a program runs on several hosts. The first time, it reads the whole tensors that
/// the program only reads, other than the batch. It needs the graph lock.
void digest_constants(const Linearization& trace);

/// The digest of those since the last call, for the hosts to compare. It needs the graph lock.
uint64_t take_constants_digest();

}  // namespace firesteel::detail::xla
