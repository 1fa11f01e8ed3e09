#pragma once

#include <torch/optim/schedulers/lr_scheduler.h>

#include "firesteel/handlers/schedulers/scheduler.h"

namespace firesteel {

/// One of LibTorch's schedulers, or one derived from its LRScheduler, made fit to be saved,
/// simulated and combined. The value of event i is the rate after i calls of its `step`.
class FIRESTEEL_API LRScheduler : public ParamScheduler {
 public:
  /// `optimizer` is the one that `scheduler` was made with, and `scheduler` has not yet stepped.
  LRScheduler(const ScheduledParam& optimizer,
              std::shared_ptr<torch::optim::LRScheduler> scheduler);

  template <std::derived_from<torch::optim::LRScheduler> T>
  LRScheduler(const ScheduledParam& optimizer, T scheduler)
      : LRScheduler(optimizer, std::make_shared<T>(std::move(scheduler))) {}
};

}  // namespace firesteel
