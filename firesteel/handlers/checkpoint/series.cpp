#include "firesteel/handlers/checkpoint/series.h"

#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <chrono>
#include <mutex>
#include <set>

#include "firesteel/checkpoint/snapshot.h"
#include "firesteel/core/tensors/host_tensor.h"
#include "firesteel/distributed/process_role.h"
#include "firesteel/distributed/ranks.h"
#include "firesteel/engine/access.h"
#include "firesteel/io/input_file.h"
#include "firesteel/io/process/at_exit.h"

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

}  // namespace

CheckpointSeries::CheckpointSeries(std::string_view where, std::shared_ptr<CheckpointSaver> saver,
                                   Rules rules, std::optional<CheckpointInventory> known)
    : saver_(std::move(saver)), rules_(std::move(rules)), inventory_(rules_.id, rules_.n_saved) {
  if (!saver_) fail(where, "expected a saver, got a null pointer");
  if (rules_.n_saved.value_or(1) < 1) {
    fail(where, "expected n_saved of at least 1, or none to keep all, got ", *rules_.n_saved);
  }
  if (!process_role().keeps_records) return;
  claim_ = claim_series(where, saver_->location(), rules_.id);
  if (known) {
    inventory_ = std::move(*known);
  } else {
    inventory_.take_over(saver_->list(), std::nullopt);
  }
}

CheckpointSeries::~CheckpointSeries() {
  if (writing_.future().valid()) writing_.future().wait();
  reporter_.remove();
}

CheckpointInventory& CheckpointSeries::inventory() {
  wait();
  return inventory_;
}

bool CheckpointSeries::admits(const std::string& name, const Dict& info) {
  return inventory().admits(inventory().entry_for(name, info, rules_.replaces),
                            rules_.greater_or_equal);
}

void CheckpointSeries::follow_restarts(const EngineBase& engine) {
  const int64_t restarts = history_of(engine).restarts;
  if (!distributed::is_main_process() || restarts == inventory().restarts()) return;
  inventory_.take_over(saver_->list(), restarts);
}

void CheckpointSeries::note_beginning(const std::function<Dict()>& state) {
  if (!process_role().keeps_records || !(rules_.write.require_finite || frozen_folder() != nullptr))
    return;
  const Dict beginning = state();
  if (rules_.write.require_finite) rules_.divergence.allow(beginning);
  if (frozen_folder() != nullptr) rules_.frozen.note_beginning(beginning);
}

FrozenFolder* CheckpointSeries::frozen_folder() const {
  return rules_.write.share_frozen ? DiskSaverAccess::frozen_folder(*saver_) : nullptr;
}

void CheckpointSeries::prepare(const std::function<Dict()>& state,
                               const std::function<std::vector<at::Tensor>()>& tensors) {
  if (!rules_.write.background || has_saved_ || !process_role().keeps_records) return;
  const Dict now = state();
  std::vector<at::Tensor> copied = tensors ? tensors() : distinct_tensors(now);
  if (frozen_folder() != nullptr) {
    std::set<TensorIdentity> frozen;
    for (const at::Tensor& tensor : FrozenTensors::candidates(now))
      frozen.insert(identity_of(tensor));
    std::erase_if(copied, [&](const at::Tensor& one) { return frozen.contains(identity_of(one)); });
  }
  memory_.prepare(copied);
}

void CheckpointSeries::save(const std::string& name, const Dict& state, Dict info) {
  wait();  // First, so that there is never more than one copy.
  has_saved_ = true;
  const Kept kept = inventory_.entry_for(name, info, rules_.replaces);
  inventory_.describe(kept, info);
  info["time"] = seconds_since_1970();
  FrozenFolder* const folder = frozen_folder();
  SplitState split = folder != nullptr ? rules_.frozen.split(state, *folder) : SplitState{state};
  if (!rules_.write.background) return write(kept, split, info);
  split.state = host_snapshot(split.state, memory_);
  write_in_background(kept, std::move(split), std::move(info));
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
void CheckpointSeries::write_in_background(const Kept& kept, SplitState split, Dict info) {
  std::promise<void> done;
  const std::shared_future<void> written = done.get_future();
  std::shared_future<void> earlier = exchange_last_write(written);
  at_exit_ = finish_at_exit([written] { written.wait(); });
  auto job = [this, kept, split = std::move(split), info = std::move(info), done = std::move(done),
              earlier = std::move(earlier)]() mutable {
    const auto finish = c10::make_scope_exit([&] {
      split = {};
      done.set_value();
    });
    if (earlier.valid()) earlier.wait();
    write(kept, split, info);
  };
  writing_.future() = std::async(std::launch::async, std::move(job));
}

void CheckpointSeries::write(const Kept& kept, const SplitState& split, const Dict& info) {
  behind_ = true;
  const auto outcome = [&] {
    return concat(kept.name, " was not saved",
                  inventory_.kept().empty()
                      ? ""
                      : concat(", and the earlier ", inventory_.kept().back().name, " is kept"),
                  ": ");
  };
  divergence_.clear();
  if (const auto place =
          rules_.write.require_finite ? rules_.divergence.find(split.state) : std::nullopt) {
    return warn(divergence_ = concat(outcome(), in_quotes(*place), " is NaN or infinite"));
  }
  try {
    DiskSaverAccess::save(*saver_, kept.name, split, info);
  } catch (...) {
    const std::string message = outcome() + message_of(std::current_exception());
    // The process may end before anyone waits for a write in the background.
    if (rules_.write.background || !rules_.write.stop_on_failure) warn(message);
    if (rules_.write.stop_on_failure) throw Error("Checkpoint: " + message);
    return;
  }
  behind_ = false;
  inventory_.keep(kept);
  remove_surplus();
}

void CheckpointSeries::remove_surplus() {
  for (size_t i = inventory_.surplus(); i-- > 0;) {
    const std::string name = inventory_.kept()[i].name;
    try {
      saver_->remove(name);
      inventory_.drop(name);
    } catch (const std::exception& error) {
      warn("the old checkpoint ", name, " stays for now: ", message_of(error));
    }
  }
}

// Makes a failure end the run at the next iteration, and the run's end wait for the last write.
void CheckpointSeries::report_to(EngineBase& engine) {
  if (reporting_to_ == &engine.state() && reporter_.attached()) return;
  reporting_to_ = &engine.state();
  const auto report = [weak = weak_from_this()](const EngineBase& run) {
    const auto self = weak.lock();
    if (!self || !self->writing_.future().valid()) return;
    if (run.error() != nullptr) return self->writing_.future().wait();
    if (run.last_event() != events::iteration_completed ||
        self->writing_.future().wait_for(std::chrono::seconds(0)) == std::future_status::ready) {
      self->wait();
    }
  };
  reporter_.remove();
  reporter_ = engine.on(events::iteration_completed | events::completed | events::interrupt |
                            events::exception_raised,
                        report, {"checkpoint writer", Order::last});
}

void CheckpointSeries::wait() {
  if (writing_.future().valid()) writing_.future().get();
}

bool CheckpointSeries::is_behind() {
  wait();
  return behind_;
}

const std::string& CheckpointSeries::divergence() {
  wait();
  return divergence_;
}

std::vector<std::string> CheckpointSeries::names() {
  if (!distributed::is_main_process()) inventory().take_over(saver_->list(), std::nullopt);
  std::vector<std::string> names;
  std::ranges::transform(inventory().kept(), std::back_inserter(names), &Kept::name);
  return names;
}

void CheckpointSeries::distrust(const std::string& name) {
  if (std::ranges::count(inventory().kept(), name, &Kept::name) > 0) inventory_.keep({name});
}

std::filesystem::path CheckpointSeries::path_of(const std::string& name) const {
  return std::filesystem::path(saver_->location()) / name;
}

Dict progress_info(const EngineBase& engine) {
  return {{"iteration", engine.state().iteration},
          {"epoch", engine.state().epoch},
          {"run", history_of(engine).runs}};
}

}  // namespace firesteel::detail
