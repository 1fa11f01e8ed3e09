#include "firesteel/handlers/checkpoint/series.h"

#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <chrono>
#include <mutex>
#include <set>

#include "firesteel/checkpoint/snapshot.h"
#include "firesteel/core/input_file.h"
#include "firesteel/core/planning.h"
#include "firesteel/distributed/ranks.h"

namespace firesteel::detail {
namespace {

// A folder's lock keeps other processes out. This does the same for handlers in this one.
std::shared_ptr<void> claim_series(std::string_view where, const std::string& location,
                                   const std::string& id) {
  struct Claims {
    std::mutex mutex;
    std::set<std::pair<std::string, std::string>> held;
  };
  static const auto shared = std::make_shared<Claims>();
  if (location.empty()) return nullptr;
  const std::scoped_lock lock(shared->mutex);
  const auto [place, added] = shared->held.emplace(location, id);
  if (!added) {
    fail(where, "another run is using ", location, " for checkpoints named ", id,
         "; give this one a folder or a prefix of its own");
  }
  return {nullptr, [claims = shared, place = place](void* /*none*/) {
            const std::scoped_lock release(claims->mutex);
            claims->held.erase(place);
          }};
}

double seconds_since_1970() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

double score_in(const Dict& info) { return info.contains("score") ? info.get<double>("score") : 0; }

}  // namespace

CheckpointSeries::CheckpointSeries(std::string_view where, std::shared_ptr<CheckpointSaver> saver,
                                   Rules rules)
    : saver_(std::move(saver)), rules_(std::move(rules)) {
  if (!saver_) fail(where, "expected a saver, got a null pointer");
  if (rules_.n_saved.value_or(1) < 1) {
    fail(where, "expected n_saved of at least 1, or none to keep all, got ", *rules_.n_saved);
  }
  if (is_planning() || !distributed::is_main_process()) return;
  claim_ = claim_series(where, saver_->location(), rules_.id);
  take_over_stored();
}

void CheckpointSeries::take_over_stored() {
  kept_.clear();
  for (const auto& [name, info, error] : saver_->list()) {
    if (!info.contains("series") || concat(info.at("series")) != rules_.id) continue;
    keep({name, score_in(info), info.get<int64_t>("sequence")});
  }
}

CheckpointSeries::~CheckpointSeries() {
  if (writing_.valid()) writing_.wait();
  reporter_.remove();
}

void CheckpointSeries::keep(Kept kept) {
  sequence_ = std::max(sequence_, kept.sequence);
  std::erase_if(kept_, [&](const Kept& other) { return other.name == kept.name; });
  const auto later = std::ranges::find_if(kept_, [&](const Kept& other) {
    return std::pair(other.score, other.sequence) > std::pair(kept.score, kept.sequence);
  });
  kept_.insert(later, std::move(kept));
}

bool CheckpointSeries::admits(const std::string& name, double score) {
  wait();
  auto rival = std::ranges::find(kept_, name, &Kept::name);
  if (rival == kept_.end()) {
    if (!rules_.n_saved || std::ssize(kept_) < *rules_.n_saved) return true;
    rival = kept_.end() - *rules_.n_saved;
  }
  return rules_.greater_or_equal ? score >= rival->score : score > rival->score;
}

void CheckpointSeries::prepare(const std::function<std::vector<at::Tensor>()>& tensors) {
  if (rules_.write.background && !has_saved_ && !is_planning() && distributed::is_main_process())
    memory_.prepare(tensors());
}

void CheckpointSeries::save(const std::string& name, const Dict& state, Dict info) {
  wait();  // First, so that there is never more than one copy.
  has_saved_ = true;
  const Kept kept{name, score_in(info), sequence_ + 1};
  info["series"] = rules_.id;
  info["sequence"] = kept.sequence;
  info["time"] = seconds_since_1970();
  if (!rules_.write.background) return write(kept, state, info);
  write_in_background(kept, host_snapshot(state, memory_), std::move(info));
  EngineBase* const run = outermost_engine();
  if (run == nullptr) return;
  const Event now = run->last_event();
  if (now == events::completed || now == events::interrupt || run->error() != nullptr) {
    return wait();
  }
  report_to(*run);
}

// A thread's checkpoints reach the disk in the order that it saved them. A run that resumes after
// an evaluation therefore finds the best model of that evaluation too.
void CheckpointSeries::write_in_background(const Kept& kept, Dict state, Dict info) {
  thread_local std::future<void> last_write;
  std::promise<void> done;
  std::future<void> earlier = std::exchange(last_write, done.get_future());
  auto job = [this, kept, state = std::move(state), info = std::move(info), done = std::move(done),
              earlier = std::move(earlier)]() mutable {
    const auto finish = c10::make_scope_exit([&] {
      state.clear();
      done.set_value();
    });
    if (earlier.valid()) earlier.wait();
    write(kept, state, info);
  };
  writing_ = std::async(std::launch::async, std::move(job));
}

void CheckpointSeries::write(const Kept& kept, const Dict& state, const Dict& info) {
  behind_ = true;
  const auto outcome = [&] {
    return concat(kept.name, " was not saved",
                  kept_.empty() ? "" : concat(", and the earlier ", kept_.back().name, " is kept"),
                  ": ");
  };
  if (const auto place = rules_.write.require_finite ? find_diverged(state) : std::nullopt) {
    return warn(outcome(), in_quotes(*place), " is NaN or infinite");
  }
  try {
    saver_->save(kept.name, state, info);
  } catch (...) {
    const std::string message = outcome() + message_of(std::current_exception());
    // The process may end before anyone waits for a write in the background.
    if (rules_.write.background || !rules_.write.stop_on_failure) warn(message);
    if (rules_.write.stop_on_failure) throw Error("Checkpoint: " + message);
    return;
  }
  behind_ = false;
  keep(kept);
  remove_surplus();
}

void CheckpointSeries::remove_surplus() {
  for (int64_t i = std::ssize(kept_) - rules_.n_saved.value_or(std::ssize(kept_)); i-- > 0;) {
    try {
      saver_->remove(kept_[i].name);
      kept_.erase(kept_.begin() + i);
    } catch (const std::exception& error) {
      warn("the old checkpoint ", kept_[i].name, " stays for now: ", message_of(error));
    }
  }
}

// Makes a failure end the run at the next iteration, and the run's end wait for the last write.
void CheckpointSeries::report_to(EngineBase& engine) {
  if (reporting_to_ == &engine.state() && reporter_.attached()) return;
  reporting_to_ = &engine.state();
  const auto report = [weak = weak_from_this()](const EngineBase& run) {
    const auto self = weak.lock();
    if (!self || !self->writing_.valid()) return;
    if (run.error() != nullptr) return self->writing_.wait();
    if (run.last_event() != events::iteration_completed ||
        self->writing_.wait_for(std::chrono::seconds(0)) == std::future_status::ready) {
      self->wait();
    }
  };
  reporter_.remove();
  reporter_ = engine.on(events::iteration_completed | events::completed | events::interrupt |
                            events::exception_raised,
                        report, {"checkpoint writer", Order::last});
}

void CheckpointSeries::wait() {
  if (writing_.valid()) writing_.get();
}

bool CheckpointSeries::is_behind() {
  wait();
  return behind_;
}

std::vector<std::string> CheckpointSeries::names() {
  wait();
  if (!distributed::is_main_process()) take_over_stored();
  std::vector<std::string> names(kept_.size());
  std::ranges::transform(kept_, names.begin(), &Kept::name);
  return names;
}

void CheckpointSeries::distrust(const std::string& name) {
  wait();
  if (std::ranges::count(kept_, name, &Kept::name) > 0) keep({name});
}

void CheckpointSeries::forget() {
  wait();
  kept_.clear();
}

std::filesystem::path CheckpointSeries::path_of(const std::string& name) const {
  return std::filesystem::path(saver_->location()) / name;
}

Dict progress_info(const EngineBase& engine) {
  return {{"iteration", engine.state().iteration}, {"epoch", engine.state().epoch}};
}

}  // namespace firesteel::detail
