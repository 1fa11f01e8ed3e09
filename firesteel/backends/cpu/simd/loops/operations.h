#pragma once

#include "firesteel/backends/cpu/simd/simd.h"

namespace FIRESTEEL_SIMD {

struct Slot {
  float* data;
  int64_t step;   ///< From one vector to the next: kLanes, or 0 if there is only one.
  int64_t ahead;  ///< To the likely place of the next tile, or 0 in a register.
};

/// Runs the instructions, one after another, on the first `size` elements of their slots.
void run_instructions(const Instruction* instructions, int count, const Slot* slots, int64_t size);

}  // namespace FIRESTEEL_SIMD
