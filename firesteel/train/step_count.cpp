#include "firesteel/train/step_count.h"

#include <limits>

#include "firesteel/core/error.h"

namespace firesteel {

int64_t count_optimizer_steps(const RunLength& run) {
  const auto [epochs, batches, window, tail] = run;
  if (epochs < 1 || batches < 1 || window < 1) {
    detail::fail("count_optimizer_steps",
                 "expected max_epochs, epoch_length and gradient_accumulation_steps of at least 1, "
                 "got ",
                 epochs, ", ", batches, " and ", window);
  }
  if (batches > std::numeric_limits<int64_t>::max() / epochs) {
    detail::fail("count_optimizer_steps", "expected fewer than 2^63 batches, got ", epochs,
                 " epochs of ", batches);
  }
  return tail == Tail::carry ? epochs * batches / window : epochs * ((batches - 1) / window + 1);
}

}  // namespace firesteel
