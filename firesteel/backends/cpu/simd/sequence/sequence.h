#pragma once

// The members of SequenceKernels for one instruction set.

#include "firesteel/backends/cpu/sequence/sequence_kernels.h"
#include "firesteel/backends/cpu/simd/simd.h"

namespace FIRESTEEL_SIMD {

void softmax(const Softmax& task);
void spread_over_classes(const PickedClasses& task);
void pick(const Picking& task);
void add_at(const Picking& task);
void attend(const Attention& task);
void attend_backward(const Attention& task);
void draw_uniform(const RandomFill& task);
void draw_mask(const RandomFill& task);
void recur(const Recurrence& task);
void recur_backward(const Recurrence& task);

inline void copy_floats(const float* from, int64_t size, float* to) {
  for_each_vector(size, [=](auto at) { at.store(to, at.load(from)); });
}

}  // namespace FIRESTEEL_SIMD
