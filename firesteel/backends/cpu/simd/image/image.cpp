#include "firesteel/backends/cpu/simd/image/image.h"

namespace FIRESTEEL_SIMD {

const ImageKernels kImageKernels{.max_pool = max_pool,
                                 .max_pool_backward = max_pool_backward,
                                 .max_pool_planes = max_pool_planes,
                                 .max_pool_planes_backward = max_pool_planes_backward,
                                 .convolve = convolve,
                                 .convolve_transposed = convolve_transposed,
                                 .find_weight_gradient = find_weight_gradient,
                                 .resample = resample};

}  // namespace FIRESTEEL_SIMD
