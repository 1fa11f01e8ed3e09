#include "firesteel/distributed/watchdog.h"

#include <algorithm>
#include <locale>
#include <sstream>

#include "firesteel/core/error.h"
#include "firesteel/distributed/startup/meeting.h"

namespace firesteel::detail {
namespace {

constexpr auto kTick = std::chrono::milliseconds(250);
// A rank whose heartbeat stands still for so long is taken for dead.
constexpr int kTicksOfSilence = 8;
// How often a long agreement looks for a rank that is in another collective.
constexpr int kTicksBetweenLooks = 4;
// Time for every other watchdog to read the verdict, before the store goes with its process.
constexpr auto kLinger = 3 * kTick;
constexpr auto kLongestExplanation = 3 * kTicksOfSilence * kTick;
constexpr const char* kVerdictKey = "verdict";

std::string status_key(int rank) { return concat("status/", rank); }

}  // namespace

struct Watchdog::Status {
  enum Activity : char { working = 'w', agreeing = 'a', transferring = 't', gone = 'g' };

  Activity activity = working;
  int64_t beat = 0;
  Progress progress;
  std::string what;
};

Watchdog::Wait::Wait(Watchdog& watchdog, Progress progress, std::string_view what,
                     std::function<void()> abort)
    : watchdog_(watchdog), progress_(progress), what_(what), abort_(std::move(abort)) {
  const std::scoped_lock lock(watchdog_.mutex_);
  watchdog_.wait_ = this;
}

Watchdog::Wait::~Wait() {
  const std::scoped_lock lock(watchdog_.mutex_);
  if (watchdog_.wait_ == this) watchdog_.wait_ = nullptr;
}

Watchdog::Watchdog(StorePointer store, int rank, int size, bool serves_store)
    : store_(std::move(store)), rank_(rank), size_(size), serves_store_(serves_store) {
  post({});
  // Detached, since a store whose process is stopped never answers.
  std::thread([this] { watch(); }).detach();
}

std::string Watchdog::explain() {
  std::unique_lock lock(mutex_);
  asked_ = true;
  changed_.notify_all();
  changed_.wait_for(lock, kLongestExplanation, [this] { return finished_; });
  return verdict_.value_or("rank 0, or the launcher beside it, has died or does not answer");
}

void Watchdog::leave() {
  std::unique_lock lock(mutex_);
  leaving_ = true;
  changed_.notify_all();
  changed_.wait_for(lock, 2 * kLinger, [this] { return finished_; });
}

void Watchdog::watch() {
  try {
    while (tick()) {
      std::unique_lock lock(mutex_);
      changed_.wait_for(lock, kTick, [this] { return asked_ || leaving_; });
    }
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): `explain` blames the store.
  }
  const std::scoped_lock lock(mutex_);
  finished_ = true;
  changed_.notify_all();
}

bool Watchdog::tick() {
  std::unique_lock lock(mutex_);
  Status own;
  bool look = false;
  if (wait_ != nullptr) {
    own = {wait_->abort_ ? Status::agreeing : Status::transferring, 0, wait_->progress_,
           std::string(wait_->what_)};
    look = wait_->abort_ && ++wait_->ticks_ % kTicksBetweenLooks == 0;
  }
  if (leaving_) own.activity = Status::gone;
  const bool asked = asked_;
  lock.unlock();

  post(own);
  if (store_->check({kVerdictKey})) {
    settle_on(store_->get_to_str(kVerdictKey));
    if (serves_store_) std::this_thread::sleep_for(kLinger);
  } else if (own.activity == Status::gone) {
    if (rank_ == 0) publish("rank 0 has exited");
  } else if (asked) {
    const std::vector<Status> before = read_all();
    for (int i = 0; i < kTicksOfSilence; ++i) {
      std::this_thread::sleep_for(kTick);
      post(own);
      if (store_->check({kVerdictKey})) break;
    }
    publish(blame(before));
  } else if (const auto crossing = look ? find_crossing(own) : std::nullopt) {
    publish(*crossing);
  } else {
    return true;
  }
  return false;
}

void Watchdog::post(const Status& status) {
  const auto& [group, agreements, transfers] = status.progress;
  store_->set(status_key(rank_), concat(static_cast<char>(status.activity), ' ', ++beat_, ' ',
                                        group, ' ', agreements, ' ', transfers, ' ', status.what));
}

std::vector<Watchdog::Status> Watchdog::read_all() {
  std::vector<std::string> keys;
  keys.reserve(size_);
  for (int rank = 0; rank < size_; ++rank) keys.push_back(status_key(rank));
  std::vector<Status> all;
  if (!store_->check(keys)) return all;
  for (const std::vector<uint8_t>& bytes : store_->multiGet(keys)) {
    std::istringstream text(std::string(bytes.begin(), bytes.end()));
    text.imbue(std::locale::classic());
    Status& status = all.emplace_back();
    status.activity = static_cast<Status::Activity>(text.get());
    auto& [group, agreements, transfers] = status.progress;
    std::getline(text >> status.beat >> group >> agreements >> transfers >> std::ws, status.what);
  }
  return all;
}

// A rank that has begun a transfer which this one never will.
std::optional<std::string> Watchdog::find_crossing(const Status& own) {
  const std::vector<Status> all = read_all();
  const auto other = std::ranges::find_if(all, [&](const Status& status) {
    return status.activity == Status::transferring && status.progress.group == own.progress.group &&
           status.progress.agreements == own.progress.agreements &&
           status.progress.transfers > own.progress.transfers;
  });
  if (other == all.end()) return std::nullopt;
  return concat("every rank must make the same calls, but rank ", rank_, " is at ", own.what,
                " and rank ", other - all.begin(), " at ", other->what, kOneRankHint);
}

std::string Watchdog::blame(const std::vector<Status>& before) {
  const std::vector<Status> now = read_all();
  std::vector<int> silent;
  std::vector<int> gone;
  std::vector<int> absent;
  for (int rank = 0; rank < std::ssize(before); ++rank) {
    if (now[rank].activity == Status::gone) {
      gone.push_back(rank);
    } else if (now[rank].beat == before[rank].beat) {
      silent.push_back(rank);
    } else if (now[rank].activity == Status::working) {
      absent.push_back(rank);
    }
  }
  if (!silent.empty()) return name_ranks(silent) + " died or stopped answering";
  if (!gone.empty()) return name_ranks(gone) + " exited early";
  if (!absent.empty()) return name_ranks(absent) + " did not arrive within the time-out";
  std::string places = "every rank is waiting";
  for (int rank = 0; rank < std::ssize(now); ++rank) {
    if (rank == 0 || now[rank].what != now[rank - 1].what) {
      places += concat(", rank ", rank, " at ", now[rank].what);
    }
  }
  return places;
}

// The first verdict holds for all, so that no rank is blamed for leaving after it.
void Watchdog::publish(const std::string& verdict) {
  settle_on(store_->compareSet(kVerdictKey, std::string(), verdict));
  const auto is_gone = [](const Status& status) { return status.activity == Status::gone; };
  constexpr int kLooks = 30;
  for (int i = 0; serves_store_ && i < kLooks && !std::ranges::all_of(read_all(), is_gone); ++i) {
    std::this_thread::sleep_for(kLinger / kLooks);
  }
}

void Watchdog::settle_on(std::string verdict) {
  const std::scoped_lock lock(mutex_);
  // The last messages of a rank that ended well may still be on their way.
  const bool is_failure = !verdict.ends_with("has exited");
  verdict_ = std::move(verdict);
  if (is_failure && wait_ != nullptr && wait_->abort_) wait_->abort_();
}

}  // namespace firesteel::detail
