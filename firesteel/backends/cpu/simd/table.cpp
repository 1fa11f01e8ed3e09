#include "firesteel/backends/cpu/simd/simd.h"

namespace FIRESTEEL_SIMD {

extern const Kernels kKernels{.multiply = multiply,
                              .multiply_stacks = multiply_stacks,
                              .map = map,
                              .copy = copy,
                              .run_loop = run_loop,
                              .layer_norm = layer_norm,
                              .layer_norm_backward = layer_norm_backward,
                              .adam = adam,
                              .image = &kImageKernels,
                              .sequence = &kSequenceKernels};

}  // namespace FIRESTEEL_SIMD
