#pragma once

#include <utility>

#include "firesteel/core/planning.h"

namespace firesteel::detail {

/// For as long as it lives, this thread's runs are trials, such as a sweep of learning rates: their
/// handlers do not resume, save or log. A run that is being planned is one too.
class TrialScope {
 public:
  TrialScope() : outer_(std::exchange(active_, true)) {}
  ~TrialScope() { active_ = outer_; }
  TrialScope(const TrialScope&) = delete;
  TrialScope& operator=(const TrialScope&) = delete;

  static bool active() { return active_ || is_planning(); }

 private:
  static inline thread_local bool active_ = false;
  bool outer_;
};

}  // namespace firesteel::detail
