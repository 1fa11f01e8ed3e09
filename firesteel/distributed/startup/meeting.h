#pragma once

// How the processes of a job find each other, and no process of another job.

#include <memory>
#include <string>
#include <vector>

#include "firesteel/distributed/startup/door.h"
#include "firesteel/distributed/startup/store.h"

namespace firesteel::detail {

/// The constructor returns when all ranks have come. It says so if that takes long, and throws
/// after the time-out. The result must never be destroyed.
class Meeting {
 public:
  explicit Meeting(const Placement& place);

  /// A new connection to the job's keys in the store.
  StorePointer connect() const;
  const StorePointer& store() const { return store_; }
  /// Whether the store ends with this process.
  bool serves_store() const { return served_.store.defined(); }
  /// The address at which the other ranks reach this one.
  const std::string& own_address() const { return own_address_; }
  /// For each rank, the number of its host.
  const std::vector<int>& nodes() const { return nodes_; }

  /// Gives up the rank and the port, which a child of `fork` would otherwise keep.
  void leave() const;

 private:
  void host();
  void join();
  /// Returns whether it has a seat. Otherwise `obstacle_` says why not.
  bool knock(const std::string& address, uint16_t port);
  Answer wait_for_admission() const;
  StorePointer reach_launcher();
  std::string door_key() const;
  /// Between two tries to reach `whom`. Throws after the time-out.
  void pause_for(const std::string& whom);
  void announce(const std::string& wait);

  const Placement& place_;
  Claim claim_;
  std::chrono::milliseconds timeout_;
  Deadline deadline_;
  Deadline next_notice_;
  std::chrono::milliseconds pause_{2};
  std::string obstacle_;

  Door* door_ = nullptr;  // Rank 0's. Its thread uses it until the process ends.
  Socket seat_;           // The others'.
  ServedStore served_{};
  std::string store_address_;
  uint16_t store_port_ = 0;
  std::string prefix_;
  StorePointer store_;
  std::string own_address_;
  std::vector<int> nodes_;
};

/// "rank 1", or "ranks 1, 3". Of many, the first few.
std::string name_ranks(const std::vector<int>& ranks);

}  // namespace firesteel::detail
