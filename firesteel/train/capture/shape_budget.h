#pragma once

#include <span>
#include <vector>

#include "firesteel/core/value.h"

namespace firesteel::detail::capture {

/// Decides which shapes of batch are recorded. A recording costs several steps, which a shape that
/// comes only a few times never earns back. So the first few shapes are recorded at once, and each
/// further one only when enough steps have passed to pay for it. The rest run uncaptured meanwhile.
///
/// A replay rounds differently from an uncaptured step. So a checkpoint holds this state, and a
/// resumed run decides as the unbroken one does.
class ShapeBudget {
 public:
  static constexpr size_t kMostShapes = 64;

  /// Names a batch's description by a number that is the same in every process.
  static int64_t shape_of(std::span<const int64_t> description);

  /// Counts a step, and returns whether its shape is recorded. With `is_free`, every shape is. A
  /// new shape may push out the one that was used longest ago.
  bool admits(int64_t shape, bool is_free);
  bool holds(int64_t shape) const;

  Dict state_dict() const;
  void load_state_dict(const Dict& state);

 private:
  std::vector<int64_t> shapes_;  // The one that was used last is at the end.
  int64_t steps_ = 0;
  int64_t repeats_ = 0;  // The steps whose shape had been admitted before.
  int64_t admissions_ = 0;
};

}  // namespace firesteel::detail::capture
