#pragma once

#include "firesteel/backends/cpu/simd/simd.h"

namespace FIRESTEEL_SIMD {

/// An instruction takes this many elements at a time.
inline constexpr int64_t kStride = 4 * kLanes;

struct Slot {
  float* data;
  int64_t step;   ///< kStride, or 0 if the slot is kStride copies of one number.
  int64_t ahead;  ///< To the likely place of the next tile, or 0 in a register.
};

/// Runs the instructions, one after another, on the first `size` elements of their slots.
void run_instructions(const Instruction* instructions, int count, const Slot* slots, int64_t size);

}  // namespace FIRESTEEL_SIMD
