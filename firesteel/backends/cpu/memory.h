#pragma once

#include <cstdint>

#include "firesteel/core/api.h"

namespace firesteel {

/// The bytes of CPU memory that training steps have freed, and that are kept for the next ones.
FIRESTEEL_API int64_t kept_cpu_memory();

/// Gives that memory back. It also goes back when the last trainer is destroyed.
FIRESTEEL_API void release_cpu_memory();

}  // namespace firesteel
