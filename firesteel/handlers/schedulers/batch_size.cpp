#include "firesteel/handlers/schedulers/batch_size.h"

namespace firesteel {

BatchSizeScheduler::BatchSizeScheduler(std::function<int64_t(int64_t)> batch_size)
    : batch_size_(std::move(batch_size)) {
  if (!batch_size_) detail::fail("BatchSizeScheduler", "expected a function, got none");
}

int64_t BatchSizeScheduler::value(int64_t index) const {
  const int64_t size = batch_size_(index);
  if (size < 1)
    detail::fail("BatchSizeScheduler", "expected a batch size of at least 1 for index ", index,
                 ", got ", size);
  return size;
}

std::vector<int64_t> BatchSizeScheduler::simulate_values(int64_t epochs) const {
  std::vector<int64_t> sizes(std::max<int64_t>(epochs, 0));
  for (int64_t index = 0; index < epochs; ++index) sizes[index] = value(index);
  return sizes;
}

}  // namespace firesteel
