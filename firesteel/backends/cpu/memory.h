#pragma once

#include <cstdint>

#include "firesteel/core/api.h"

namespace firesteel {

/// The bytes of CPU memory that steps and predictors have freed, and that are kept for the next
/// ones.
FIRESTEEL_API int64_t kept_cpu_memory();

/// Gives that memory back. It also goes back when no trainer or predictor is left, and no evaluator
/// is running.
FIRESTEEL_API void release_cpu_memory();

}  // namespace firesteel
