#pragma once

// The members of ImageKernels for one instruction set.

#include "firesteel/backends/cpu/image/image_kernels.h"
#include "firesteel/backends/cpu/simd/simd.h"

namespace FIRESTEEL_SIMD {

void max_pool(const MaxPool& task);
void max_pool_planes(const MaxPool& task);
void max_pool_backward(const MaxPool& task);
void max_pool_planes_backward(const MaxPool& task);
void convolve(const Convolution& task);
void convolve_transposed(const Convolution& task);
void find_weight_gradient(const Convolution& task);
void resample(const Resampling& task);

}  // namespace FIRESTEEL_SIMD
