#pragma once

#include <cstdint>

namespace firesteel {

/// Which way a score gets better.
enum class Goal : uint8_t { maximize, minimize };

}  // namespace firesteel
