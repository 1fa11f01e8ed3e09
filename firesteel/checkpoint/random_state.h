#pragma once

#include "firesteel/core/value.h"

namespace firesteel {

/// The state of LibTorch's default generators: the CPU's, from which XLA draws too, and that of
/// each CUDA device in use.
FIRESTEEL_API Dict random_state_dict();

/// Passes over the generators of devices that this machine lacks.
FIRESTEEL_API void load_random_state_dict(const Dict& state);

}  // namespace firesteel
