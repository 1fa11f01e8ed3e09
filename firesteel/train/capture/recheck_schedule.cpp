#include "firesteel/train/capture/recheck_schedule.h"

#include <bit>
#include <utility>

namespace firesteel::detail::capture {
namespace {

bool is_on_ladder(uint64_t count) { return count <= 4 || std::has_single_bit(count); }

}  // namespace

void RecheckSchedule::begin_run(bool is_trial) {
  const bool is_checked =
      std::exchange(follows_trial_, is_trial) || is_trial || is_on_ladder(++runs_);
  ladder_epoch_ = is_checked ? 0 : epoch_;
}

void RecheckSchedule::begin_epoch(uint64_t steps_to_pay) {
  constexpr uint64_t kLeastChecks = 2;
  constexpr uint64_t kStepsForOneMore = 64;
  ++epoch_;
  epoch_began_at_ = steps_;
  const uint64_t passed = steps_ - checked_epoch_began_at_;
  const bool is_due = is_on_ladder(++ladder_epoch_) || checks_each_epoch_ || passed >= steps_to_pay;
  checks_left_ = is_due ? kLeastChecks + passed / kStepsForOneMore : 0;
  if (is_due) checked_epoch_began_at_ = steps_;
}

Recheck RecheckSchedule::check_for(uint64_t traced_epoch) {
  if (checks_left_ > 0 && traced_epoch < epoch_) {
    --checks_left_;
    return Recheck::epoch_start;
  }
  if (steps_ < next_mid_epoch_ || steps_ == epoch_began_at_ + 1) return Recheck::none;
  next_mid_epoch_ = 4 * steps_;
  return Recheck::mid_epoch;
}

}  // namespace firesteel::detail::capture
