#include "firesteel/handlers/checkpoint/inventory.h"

#include <algorithm>

#include "firesteel/core/error.h"

namespace firesteel::detail {
namespace {

template <class T>
T entry_or(const Dict& info, std::string_view key, T otherwise) {
  return info.contains(key) ? T(info.get<T>(key)) : otherwise;
}

std::string occasion_in(const Dict& info) {
  return concat(entry_or<int64_t>(info, "run", 1), ' ', entry_or<int64_t>(info, "iteration", 0),
                ' ', entry_or<int64_t>(info, "global_step", 0));
}

std::string numbered(const std::string& name, int number) {
  const size_t dot = name.rfind('.');
  return number == 1 ? name : concat(name.substr(0, dot), '_', number, name.substr(dot));
}

}  // namespace

void CheckpointInventory::take_over(const std::vector<StoredCheckpoint>& stored,
                                    std::optional<int64_t> restarts) {
  std::vector<const StoredCheckpoint*> own;
  for (const StoredCheckpoint& one : stored) {
    if (one.info.contains("series") && concat(one.info.at("series")) == series_)
      own.push_back(&one);
  }
  std::ranges::sort(own, {},
                    [](const StoredCheckpoint* one) { return one->info.get<int64_t>("sequence"); });
  const Dict newest = own.empty() ? Dict() : own.back()->info;
  forget();
  restarts_ = restarts.value_or(entry_or<int64_t>(newest, "restarts", 0));
  sequence_ = std::max(sequence_, entry_or<int64_t>(newest, "sequence", 0));
  if (!goal_ && newest.contains("goal"))
    goal_ = newest.get<std::string>("goal") == "minimize" ? Goal::minimize : Goal::maximize;
  for (const StoredCheckpoint* one : own) {
    if (entry_or<int64_t>(one->info, "restarts", 0) != restarts_) {
      staying_.insert(one->name);
      continue;
    }
    staying_.erase(one->name);
    kept_.push_back({one->name, entry_or(one->info, "score", 0.0),
                     one->info.get<int64_t>("sequence"), occasion_in(one->info)});
  }
  sort();
}

void CheckpointInventory::sort() {
  std::ranges::sort(kept_, {},
                    [this](const Kept& entry) { return std::pair(merit(entry), entry.sequence); });
}

void CheckpointInventory::set_goal(Goal goal) {
  if (std::exchange(goal_, goal) != goal) sort();
}

void CheckpointInventory::forget() {
  for (const Kept& entry : std::exchange(kept_, {})) staying_.insert(entry.name);
}

size_t CheckpointInventory::surplus() const {
  return std::max<int64_t>(std::ssize(kept_) - n_saved_.value_or(std::ssize(kept_)), 0);
}

CheckpointInventory::Kept CheckpointInventory::entry_for(const std::string& name, const Dict& info,
                                                         bool replaces) {
  Kept entry{name, entry_or(info, "score", 0.0), sequence_ + 1, occasion_in(info)};
  // A resumed run saves again what the stopped one had saved after its last checkpoint.
  const auto again = std::ranges::find_if(kept_, [&](const Kept& other) {
    return other.occasion == entry.occasion && other.score == entry.score;
  });
  if (again != kept_.end() && !replaces) {
    entry.name = again->name;
    return entry;
  }
  const auto survivors =
      kept_.end() -
      std::min(std::ssize(kept_), replaces ? 0 : n_saved_.value_or(std::ssize(kept_) + 1) - 1);
  int number = n_saved_ || !numbers_.contains(name) ? 1 : numbers_.at(name);
  const auto is_taken = [&](const std::string& wanted) {
    return staying_.contains(wanted) ||
           std::ranges::count(survivors, kept_.end(), wanted, &Kept::name) > 0;
  };
  while (is_taken(numbered(name, number))) ++number;
  entry.name = numbered(name, number);
  if (!n_saved_ && number > 1) numbers_[name] = number;
  return entry;
}

bool CheckpointInventory::admits(const Kept& entry, bool if_equal) const {
  auto rival = std::ranges::find(kept_, entry.name, &Kept::name);
  if (rival == kept_.end()) {
    if (!n_saved_ || std::ssize(kept_) < *n_saved_) return true;
    rival = kept_.end() - *n_saved_;
  }
  return if_equal ? merit(entry) >= merit(*rival) : merit(entry) > merit(*rival);
}

void CheckpointInventory::describe(const Kept& entry, Dict& info) const {
  info["series"] = series_;
  info["sequence"] = entry.sequence;
  if (restarts_ > 0) info["restarts"] = restarts_;
  if (goal_) info["goal"] = goal_ == Goal::minimize ? "minimize" : "maximize";
}

void CheckpointInventory::keep(Kept entry) {
  sequence_ = std::max(sequence_, entry.sequence);
  drop(entry.name);
  const auto rank = [this](const Kept& one) { return std::pair(merit(one), one.sequence); };
  const auto later = std::ranges::upper_bound(kept_, rank(entry), {}, rank);
  kept_.insert(later, std::move(entry));
}

void CheckpointInventory::drop(const std::string& name) {
  std::erase_if(kept_, [&](const Kept& entry) { return entry.name == name; });
}

}  // namespace firesteel::detail
