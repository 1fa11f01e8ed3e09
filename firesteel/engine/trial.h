#pragma once

#include "firesteel/core/planning.h"
#include "firesteel/core/thread_state.h"

namespace firesteel::detail {

/// For as long as it lives, this thread's runs are trials, such as a sweep of learning rates: their
/// handlers do not resume, save or log. A run that is being planned is one too.
struct TrialScope : ThreadScope<&ThreadState::in_trial> {
  TrialScope() : ThreadScope(true) {}

  static bool active() { return current() || is_planning(); }
};

}  // namespace firesteel::detail
