#pragma once

// Finds out which rank is to blame when a collective fails or cannot end. Each process has a thread
// that keeps a heartbeat, and what the process waits for, in the store.

#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>

#include "firesteel/distributed/startup/store.h"

namespace firesteel::detail {

/// A place in the sequence of a group's collectives.
struct Progress {
  int64_t group = 0;
  int64_t agreements = 0;
  int64_t transfers = 0;
};

class Watchdog {
 public:
  /// Tells the watchdog, for as long as it lives, that the process waits for its peers.
  class Wait {
   public:
    /// `abort` ends the wait from another thread. An agreement has one, and a transfer has none.
    Wait(Watchdog& watchdog, Progress progress, std::string_view what,
         std::function<void()> abort = nullptr);
    ~Wait();
    Wait(const Wait&) = delete;
    Wait& operator=(const Wait&) = delete;

   private:
    friend Watchdog;
    Watchdog& watchdog_;
    Progress progress_;
    std::string_view what_;
    std::function<void()> abort_;
    int ticks_ = 0;
  };

  /// `store` is a connection for the watchdog alone. It must never be destroyed.
  Watchdog(StorePointer store, int rank, int size, bool serves_store);

  /// Who made the current Wait fail, and how. It takes up to a few seconds.
  std::string explain();
  /// Tells the others that this process exits.
  void leave();

 private:
  struct Status;

  void watch();
  /// Returns whether to go on.
  bool tick();
  void post(const Status& status);
  std::vector<Status> read_all();
  std::optional<std::string> find_crossing(const Status& own);
  std::string blame(const std::vector<Status>& before);
  void publish(const std::string& verdict);
  void settle_on(std::string verdict);

  StorePointer store_;
  int rank_;
  int size_;
  bool serves_store_;
  int64_t beat_ = 0;

  std::mutex mutex_;
  std::condition_variable changed_;
  Wait* wait_ = nullptr;
  bool asked_ = false;
  bool leaving_ = false;
  bool finished_ = false;
  std::optional<std::string> verdict_;
};

inline constexpr std::string_view kOneRankHint =
    ". Attach handlers on every rank, and wrap work for one rank in one_rank_only";

}  // namespace firesteel::detail
