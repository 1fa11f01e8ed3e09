#pragma once

// This process's connection to the others of its job.

#include <memory>
#include <vector>

#include "firesteel/distributed/channel.h"
#include "firesteel/distributed/startup/meeting.h"
#include "firesteel/io/process/forks.h"

namespace firesteel::detail {

class World {
 public:
  /// The first call waits for all other ranks. The world lasts until the process exits.
  static World& get();

  /// Throws in a forked child.
  const std::shared_ptr<Channel>& channel() const {
    require_own_process();
    return channel_;
  }
  /// For each rank, the number of its host.
  const std::vector<int>& nodes() const { return meeting_->nodes(); }
  /// Every rank calls it. Null for those that are not among `ranks`.
  std::shared_ptr<Channel> open_channel(const std::vector<int>& ranks);

 private:
  World();
  void require_own_process() const;

  HomeProcess home_;
  // Their threads use these two until the process ends.
  Meeting* meeting_ = nullptr;
  Watchdog* watchdog_ = nullptr;
  int64_t channels_ = 0;
  std::shared_ptr<Channel> channel_;
};

}  // namespace firesteel::detail
