#pragma once

#include <cstdint>

namespace firesteel::detail::capture {

enum class Recheck : uint8_t {
  none,
  epoch_start,  ///< Handlers have just run and may have changed the step, so a new graph is taken.
  mid_epoch,    ///< A difference is an error, since earlier replays may have been wrong.
};

/// Says when a recorded step is traced again, to see whether it still does the same. The *ladder*
/// is 1, 2, 3, 4, 8, 16 and so on. A check is due:
///
/// - at the start of the runs on the ladder, and of the run after a trial;
/// - at the start of the epochs on the ladder, counted within such a run, and otherwise over all
/// runs;
/// - at the start of any epoch, if enough steps have passed to pay for it, or a check at an epoch's
///   start has found a change;
/// - within an epoch, at the trainer's steps 16, 64, 256 and so on.
///
/// A checked epoch looks at two recordings, and at one more for every 64 steps since the last one.
class RecheckSchedule {
 public:
  void begin_run(bool is_trial);
  /// `steps_to_pay` is how many steps make a check of all recordings cost under 1% of their time.
  void begin_epoch(uint64_t steps_to_pay);
  /// Call it once in each step, before `check_for`.
  void count_step() { ++steps_; }
  /// These two count over all runs.
  uint64_t steps() const { return steps_; }
  uint64_t epoch() const { return epoch_; }

  /// The check that is due for a recording that was traced last in `traced_epoch`. It counts as
  /// done.
  Recheck check_for(uint64_t traced_epoch);
  /// Says that an `epoch_start` check found a change.
  void note_change() { checks_each_epoch_ = true; }

 private:
  uint64_t runs_ = 0;
  uint64_t epoch_ = 0;
  uint64_t ladder_epoch_ = 0;
  uint64_t checks_left_ = 0;  // In this epoch.
  // These four count steps.
  uint64_t steps_ = 0;
  uint64_t epoch_began_at_ = 0;
  uint64_t checked_epoch_began_at_ = 0;
  uint64_t next_mid_epoch_ = 16;
  bool follows_trial_ = false;
  bool checks_each_epoch_ = false;
};

}  // namespace firesteel::detail::capture
