#include "firesteel/backends/cpu/simd/sequence/sequence.h"

namespace FIRESTEEL_SIMD {

const SequenceKernels kSequenceKernels{
    .softmax = softmax, .attend = attend, .attend_backward = attend_backward};

}  // namespace FIRESTEEL_SIMD
