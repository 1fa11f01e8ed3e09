#include "firesteel/train/capture/recheck_schedule.h"

#include <bit>
#include <utility>

namespace firesteel::detail::capture {

void RecheckSchedule::begin_epoch() {
  constexpr uint64_t kFirstEpochs = 4;
  constexpr uint64_t kStepsForACheck = 4096;
  ++epoch_;
  epoch_began_at_ = steps_;
  is_due_ = checks_each_epoch_ || epoch_ <= kFirstEpochs || std::has_single_bit(epoch_) ||
            steps_ - epoch_checked_at_ >= kStepsForACheck;
  if (!is_due_) ++unchecked_epochs_;
}

void RecheckSchedule::count_step() { ++steps_; }

Recheck RecheckSchedule::check_for(uint64_t traced_epoch) {
  if (is_due_ && traced_epoch < epoch_) {
    is_due_ = false;
    epoch_checked_at_ = steps_;
    unchecked_before_ = std::exchange(unchecked_epochs_, 0);
    return Recheck::epoch_start;
  }
  if (steps_ < next_mid_epoch_ || steps_ == epoch_began_at_ + 1) return Recheck::none;
  next_mid_epoch_ = 4 * steps_;
  return Recheck::mid_epoch;
}

uint64_t RecheckSchedule::note_change() {
  checks_each_epoch_ = true;
  return unchecked_before_;
}

}  // namespace firesteel::detail::capture
