#include "firesteel/backends/cpu/simd/sequence/sequence.h"

namespace FIRESTEEL_SIMD {

const SequenceKernels kSequenceKernels{.softmax = softmax,
                                       .spread_over_classes = spread_over_classes,
                                       .pick = pick,
                                       .add_at = add_at,
                                       .attend = attend,
                                       .attend_backward = attend_backward,
                                       .draw_uniform = draw_uniform,
                                       .draw_mask = draw_mask,
                                       .recur = recur,
                                       .recur_backward = recur_backward};

}  // namespace FIRESTEEL_SIMD
