#pragma once

// This process's connection to the others of its job.

#include <memory>
#include <vector>

#include "firesteel/distributed/channel.h"

namespace firesteel::detail {

class World {
 public:
  /// The first call waits for all other ranks. The world lasts until the process exits.
  static World& get();

  const std::shared_ptr<Channel>& channel() const { return channel_; }
  /// For each rank, the number of its host.
  const std::vector<int>& nodes() const { return nodes_; }
  /// Every rank calls it. Null for those that are not among `ranks`.
  std::shared_ptr<Channel> open_channel(const std::vector<int>& ranks);

 private:
  World();
  std::string agree_on_session(c10d::Store& store) const;
  void wait_for_all(c10d::Store& store, const std::string& session);

  std::chrono::milliseconds timeout_;
  std::chrono::steady_clock::time_point deadline_;
  StorePointer store_;
  std::string own_address_;
  std::vector<int> nodes_;
  Watchdog* watchdog_ = nullptr;  // Its thread uses it until the process ends.
  int64_t channels_ = 0;
  std::shared_ptr<Channel> channel_;
};

}  // namespace firesteel::detail
