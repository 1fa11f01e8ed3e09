#include "firesteel/backends/cpu/simd/image/image.h"

namespace FIRESTEEL_SIMD {

const ImageKernels kImageKernels{.max_pool = max_pool,
                                 .max_pool_planes = max_pool_planes,
                                 .max_pool_backward = max_pool_backward,
                                 .convolve = convolve,
                                 .convolve_backward = convolve_backward};

}  // namespace FIRESTEEL_SIMD
