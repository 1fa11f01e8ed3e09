#pragma once

#include <cstdint>

namespace firesteel::detail::capture {

enum class Recheck : uint8_t {
  none,
  epoch_start,  ///< Handlers have just run and may have changed the step, so a new graph is taken.
  mid_epoch,    ///< A difference is an error, since earlier replays may have been wrong.
};

/// Says when a recorded step is traced again, to see whether it still does the same:
///
/// - at the start of epochs 2, 3, 4, 8, 16 and so on;
/// - at the start of any epoch, if 4,096 steps have passed since the last such check, or if one of
///   them has found a change;
/// - within an epoch, at steps 16, 64, 256 and so on.
///
/// Epochs and steps are counted over all runs of the trainer in this process.
class RecheckSchedule {
 public:
  void begin_epoch();
  /// Call it once in each step, before `check_for`.
  void count_step();
  uint64_t epoch() const { return epoch_; }

  /// The check that is due for a recording that was traced last in `traced_epoch`. It counts as
  /// done.
  Recheck check_for(uint64_t traced_epoch);
  /// Says that an `epoch_start` check found a change. Returns how many epochs began unchecked
  /// before it, any of which may have had the change already.
  uint64_t note_change();

 private:
  uint64_t epoch_ = 0;
  uint64_t steps_ = 0;
  uint64_t epoch_began_at_ = 0;  // These three count steps.
  uint64_t epoch_checked_at_ = 0;
  uint64_t next_mid_epoch_ = 16;
  uint64_t unchecked_epochs_ = 0;
  uint64_t unchecked_before_ = 0;  // Before the last check.
  bool is_due_ = false;
  bool checks_each_epoch_ = false;
};

}  // namespace firesteel::detail::capture
