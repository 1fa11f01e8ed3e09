#pragma once

#include <map>
#include <span>
#include <vector>

#include "firesteel/core/value.h"

namespace firesteel::detail::capture {

/// Decides which shapes of batch are replayed. A recording costs several steps, which a shape that
/// comes only a few times never earns back. The rules are in docs/capture.md, under "Many shapes".
///
/// A replay rounds differently from an uncaptured step. So a checkpoint holds this state, and a
/// resumed run decides as the unbroken one does.
class ShapeBudget {
 public:
  static constexpr size_t kMostShapes = 64;
  /// Where nobody asked for capture. A recording of a deep model takes 15 MB or more.
  static constexpr size_t kMostByDefault = 16;

  /// Names a batch's description by a number that is the same in every process.
  static int64_t shape_of(std::span<const int64_t> description);

  /// Counts a step, and returns whether its shape is recorded. With `is_free`, every shape is. A
  /// new shape may push out the one that was used longest ago, so that `most` are held.
  bool admits(int64_t shape, bool is_free, size_t most = kMostShapes);
  bool holds(int64_t shape) const;
  /// Whether one more shape could be recorded without having come often.
  bool has_few() const { return new_shapes_ < kFewShapes; }

  Dict state_dict() const;
  void load_state_dict(const Dict& state);

 private:
  static constexpr int64_t kFewShapes = 8;

  /// Returns how often the shape has come, this time included.
  int64_t count(int64_t shape);

  std::map<int64_t, int64_t> counts_;
  std::vector<int64_t> shapes_;  // The admitted ones. The one that was used last is at the end.
  int64_t steps_ = 0;
  int64_t replays_ = 0;
  int64_t admissions_ = 0;
  int64_t new_shapes_ = 0;
  int64_t new_in_a_row_ = 0;
};

}  // namespace firesteel::detail::capture
