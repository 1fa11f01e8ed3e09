#pragma once

// The members of SequenceKernels for one instruction set.

#include "firesteel/backends/cpu/sequence/sequence_kernels.h"
#include "firesteel/backends/cpu/simd/simd.h"

namespace FIRESTEEL_SIMD {

void softmax(const Softmax& task);
void attend(const Attention& task);
void attend_backward(const Attention& task);

}  // namespace FIRESTEEL_SIMD
