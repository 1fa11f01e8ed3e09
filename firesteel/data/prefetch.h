#pragma once

// The part of a DataLoader that does not depend on its batches: workers, and copies to the device.

#include <ATen/core/Tensor.h>

#include <functional>
#include <memory>
#include <optional>

#include "firesteel/core/api.h"

namespace firesteel::detail {

/// A batch of any type, and the tensors in it.
struct LoadedBatch {
  std::shared_ptr<void> batch;
  std::vector<at::Tensor*> tensors;
};

struct PrefetchSettings {
  int64_t workers = 0;
  int64_t batches_per_worker = 0;
  std::optional<c10::Device> device;
};

FIRESTEEL_API PrefetchSettings checked(PrefetchSettings settings);

using BatchLoad = std::function<LoadedBatch(int64_t batch)>;

/// A function like `load`, for rising numbers in [first, end), whose batches are loaded ahead and
/// are on the device. It throws what `load` threw for that batch. Dropping it stops the workers.
FIRESTEEL_API BatchLoad prefetch(BatchLoad load, int64_t first, int64_t end,
                                 const PrefetchSettings& settings);

}  // namespace firesteel::detail
