#pragma once

#include "firesteel/checkpoint/random_state.h"

namespace firesteel::detail::exporting {

/// Takes back the random numbers that were drawn while it lived.
class RandomScope {
 public:
  RandomScope() = default;
  ~RandomScope() { load_random_state_dict(state_); }
  RandomScope(const RandomScope&) = delete;
  RandomScope& operator=(const RandomScope&) = delete;

 private:
  Dict state_ = random_state_dict();
};

}  // namespace firesteel::detail::exporting
