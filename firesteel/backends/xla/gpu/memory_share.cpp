#include "firesteel/backends/xla/gpu/memory_share.h"

#include <algorithm>

#include "firesteel/core/error.h"
#include "firesteel/io/number_text.h"
#include "firesteel/io/process/environment.h"

namespace firesteel::detail {

double gpu_memory_share(int64_t memory_bytes) {
  if (const auto text = optional_variable("XLA_CLIENT_MEM_FRACTION")) {
    const double share = parse_number<double>(*text).value_or(0);
    if (share > 0 && share <= 1) return share;
    fail("xla", "expected XLA_CLIENT_MEM_FRACTION to be above 0 and at most 1, but got '", *text,
         "'");
  }
  // The context, the kernels' code and the buffers of cuDNN and NCCL are outside XLA's allocator.
  constexpr double kLeastBytesLeft = int64_t{2} << 30;
  constexpr double kLeastShare = 0.5;
  constexpr double kMostShare = 0.95;
  return std::clamp(1 - kLeastBytesLeft / std::max(static_cast<double>(memory_bytes), 1.0),
                    kLeastShare, kMostShare);
}

}  // namespace firesteel::detail
