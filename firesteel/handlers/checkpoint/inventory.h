#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "firesteel/checkpoint/saver.h"
#include "firesteel/core/goal.h"

namespace firesteel::detail {

/// The bookkeeping of one handler's checkpoints: which are kept, which is removed next, and what a
/// new one is called. It touches no file.
class CheckpointInventory {
 public:
  struct Kept {
    std::string name;
    double score = 0;
    int64_t sequence = 0;
    std::string occasion{};  ///< The same for two saves at one point of one run.
  };

  CheckpointInventory(std::string series, std::optional<int64_t> n_saved)
      : series_(std::move(series)), n_saved_(n_saved) {}

  /// Counts as kept those of `stored` that this series saved after that many `restarts` of the
  /// trainer; by default, after as many as the newest. Its other files are never removed, and their
  /// names are not reused.
  void take_over(const std::vector<StoredCheckpoint>& stored, std::optional<int64_t> restarts);
  int64_t restarts() const { return restarts_; }
  void set_goal(Goal goal);
  void forget();

  /// The entry for a new checkpoint. It is called `name`, with a number added if a file that stays
  /// has that name. With `replaces`, it takes the place of a kept checkpoint of that name.
  Kept entry_for(const std::string& name, const Dict& info, bool replaces);
  bool admits(const Kept& entry, bool if_equal) const;
  /// Adds what identifies the entry to a checkpoint's info.
  void describe(const Kept& entry, Dict& info) const;

  void keep(Kept entry);
  void drop(const std::string& name);
  /// From the first to be removed to the newest or best.
  const std::vector<Kept>& kept() const { return kept_; }
  size_t surplus() const;

 private:
  double merit(const Kept& entry) const {
    return goal_ == Goal::minimize ? -entry.score : entry.score;
  }
  void sort();

  std::string series_;
  std::optional<int64_t> n_saved_;
  std::optional<Goal> goal_;
  std::vector<Kept> kept_;
  std::set<std::string> staying_;
  std::map<std::string, int> numbers_;  // If all are kept, the last that each name got.
  int64_t sequence_ = 0;
  int64_t restarts_ = 0;
};

}  // namespace firesteel::detail
