#include "firesteel/backends/cpu/simd/simd.h"

namespace FIRESTEEL_SIMD {

extern const Kernels kKernels{.multiply = multiply,
                              .multiply_stacks = multiply_stacks,
                              .map = map,
                              .copy = copy,
                              .sum_rows = sum_rows,
                              .softmax = softmax,
                              .layer_norm = layer_norm,
                              .layer_norm_backward = layer_norm_backward,
                              .batch_norm = batch_norm,
                              .batch_norm_backward = batch_norm_backward,
                              .max_pool = max_pool,
                              .max_pool_planes = max_pool_planes,
                              .max_pool_backward = max_pool_backward,
                              .convolve = convolve,
                              .convolve_backward = convolve_backward,
                              .attend = attend,
                              .attend_backward = attend_backward,
                              .adam = adam};

}  // namespace FIRESTEEL_SIMD
