#pragma once

#include <atomic>
#include <mutex>
#include <stdexcept>

#include "firesteel/engine/engine_base.h"
#include "tests/programs/program.h"

namespace firesteel::testing {

struct PlannedError : std::runtime_error {
  explicit PlannedError(const char* what) : std::runtime_error(std::string("planned ") + what) {}
};

inline bool is_planned(const EngineError& error, const std::string& what = "") {
  return std::string_view(error.what()).find("planned " + what) != std::string_view::npos;
}

/// The mishaps that are still to come. They outlive a process, so that each happens once.
class Fate {
 public:
  explicit Fate(std::vector<Mishap> mishaps) : left_(std::move(mishaps)) {}

  std::vector<Mishap> left() {
    const std::scoped_lock lock(mutex_);
    return left_;
  }

  bool strikes(Mishap::Kind kind, int64_t count,
               Mishap::Moment moment = Mishap::Moment::iteration_started) {
    const std::scoped_lock lock(mutex_);
    return !is_paused && std::erase_if(left_, [&](const Mishap& one) {
                           return one.kind == kind && one.count == count && one.moment == moment;
                         }) > 0;
  }

  std::atomic<bool> is_paused = false;
  std::atomic<int64_t> samples_loaded = 0;
  int64_t batches_evaluated = 0;

 private:
  std::mutex mutex_;
  std::vector<Mishap> left_;
};

}  // namespace firesteel::testing
