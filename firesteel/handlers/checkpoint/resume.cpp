#include "firesteel/handlers/checkpoint/resume.h"

#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <cstdio>

#include "firesteel/checkpoint/rank_states.h"
#include "firesteel/core/console.h"
#include "firesteel/distributed/agreement.h"
#include "firesteel/distributed/ranks.h"
#include "firesteel/engine/access.h"
#include "firesteel/engine/trial.h"
#include "firesteel/handlers/checkpoint/first_save.h"
#include "firesteel/handlers/checkpoint/resumed_weights.h"
#include "firesteel/handlers/checkpoint/series.h"
#include "firesteel/handlers/checkpoint/unsaved.h"
#include "firesteel/io/file_error.h"
#include "firesteel/io/number_text.h"
#include "firesteel/train/training_steps.h"

namespace firesteel {
namespace detail {
namespace {

constexpr const char* kResumer = "save_and_resume";

std::string resume_file_name(const std::string& iteration) {
  return "checkpoint_" + iteration + ".safetensors";
}

bool is_resume_file_name(const std::string& name) {
  const size_t first = name.find('_') + 1;
  const size_t digits = name.find_first_not_of("0123456789", first) - first;
  return digits > 0 && name == resume_file_name(name.substr(first, digits));
}

// By the files' names. It is -1 if there is none, or no such folder.
int64_t newest_iteration_in(const std::filesystem::path& folder) {
  int64_t newest = -1;
  std::error_code error;
  for (std::filesystem::directory_iterator at(folder, error), end; !error && at != end;
       at.increment(error)) {
    if (!is_resume_file_name(at->path().filename())) continue;
    const std::string stem = at->path().stem();
    newest = std::max(newest, parse_number<int64_t>(stem.substr(stem.find('_') + 1)).value_or(-1));
  }
  return newest;
}

// Hosts with disks of their own may be numbered anew when a job starts again.
void require_newest_on_main(const std::string& folder) {
  const int64_t own = newest_iteration_in(folder);
  const Agreement newest = agree(kResumer, {own, distributed::is_main_process() ? own : -1});
  if (newest[0] == newest[1]) return;
  fail(kResumer, "the main process reads the checkpoints, but another host has a newer one, ",
       resume_file_name(std::to_string(newest[0])),
       ". Copy that host's folder to the first host's,", " or remove it if it is of another run");
}

using ChangeTime = std::optional<std::filesystem::file_time_type>;

ChangeTime time_of_change(const CheckpointSaver& saver) {
  std::error_code error;
  const auto time = std::filesystem::last_write_time(saver.location(), error);
  return error ? std::nullopt : std::optional(time);
}

// A run of `more_epochs` is followed by others, which build on what its handlers of `completed`
// did.
bool ends_leg(const EngineBase& engine) {
  return history_of(engine).is_more_epochs && EngineAccess::loop(engine).is_at_end();
}

// Equal for two states of a run between which no iteration ran and no epoch began or ended.
std::string place_in_run(const Dict& state) {
  return concat(state.at("iteration"), ' ', state.at("epoch"), ' ', state.at("next"));
}

}  // namespace

class Resumer {
 public:
  using SaverMaker = std::function<std::shared_ptr<CheckpointSaver>()>;

  Resumer(EngineBase& engine, SaverMaker make_saver, const ResumeOptions& options)
      : engine_(engine),
        make_saver_(std::move(make_saver)),
        // Not the name of a Checkpoint's series, which may lack the engine.
        rules_{
            .id = "resume", .n_saved = options.n_saved, .replaces = true, .write = options.write},
        quiet_(options.quiet) {
    series();
  }

  void load() {
    if (TrialScope::active() || std::exchange(resumed_, true)) return;
    auto retry = c10::make_scope_exit([this] { resumed_ = false; });
    series().note_beginning([this] { return state_of_objects({{"engine", engine_.get()}}); });
    resume(engine_.get());
    retry.release();
  }

  void start(EngineBase& engine) {
    if (TrialScope::active()) return;
    if (has_started_) saved_place_.clear();
    series();
    load();
    series().follow_restarts(engine);
    if (std::exchange(has_started_, true)) return;
    refuse_unsaved_training(engine, engine.state_dict());
    if (resumed_from_ > 0 && engine.state().iteration == resumed_from_ &&
        !history_of(engine).is_new_leg)
      keep_resumed_weights(engine);
  }

  void prepare(const EngineBase& engine) {
    if (series_) series_->prepare([&] { return engine.state_dict(); });
  }

  void save(EngineBase& engine, bool only_if_advanced) {
    if (TrialScope::active()) return;
    const SavedObjects objects{{"engine", engine}};
    Dict own = state_of_objects(objects);
    std::string place = place_in_run(own);
    const bool wanted = distributed::is_main_process() &&
                        (!only_if_advanced || place != saved_place_ || series().is_behind());
    const std::optional<Dict> state = state_of_job(objects, std::move(own), wanted);
    if (!state) return;
    const auto iteration = state->get<int64_t>("iteration");
    const bool had_diverged = !series().divergence().empty();
    series().save(resume_file_name(std::to_string(iteration)), *state,
                  {{"iteration", iteration}, {"epoch", state->at("epoch")}});
    // A handler may mend the state, but not if it is still so at a later iteration's save.
    if (had_diverged && tried_at_ != iteration && !part_of<NanReport>(engine)->may_come)
      require_saved(engine);
    tried_at_ = iteration;
    saved_place_ = std::move(place);
  }

  void save_last(EngineBase& engine, bool only_if_advanced) {
    save(engine, only_if_advanced);
    require_saved(engine);
  }

  // Between runs the folder is free, even while the engine lives.
  void release() {
    if (TrialScope::active() || !series_ || !distributed::is_main_process()) return;
    const auto drop = c10::make_scope_exit([this] { series_.reset(); });
    last_checkpoint();
    rules_ = series_->rules();
    left_ = {series_->inventory(), time_of_change(series_->saver())};
  }

  std::optional<std::filesystem::path> last_checkpoint() {
    if (!series_) return last_;
    const std::vector<std::string> names = series_->names();
    if (!names.empty()) last_ = series_->path_of(names.back());
    return last_;
  }

  int64_t resumed_from() const { return resumed_from_; }

 private:
  void require_saved(const EngineBase& engine) {
    if (!series_ || series_->divergence().empty() || part_of<NanReport>(engine)->is_made) return;
    fail(kResumer, series_->divergence());
  }

  CheckpointSeries& series() {
    if (series_) return *series_;
    // Reading every header for each of many runs would take longer and longer.
    const auto saver = make_saver_();
    const bool is_as_left =
        left_ && saver && left_->second && left_->second == time_of_change(*saver);
    series_ = std::make_shared<CheckpointSeries>(
        kResumer, saver, rules_, is_as_left ? std::optional(left_->first) : std::nullopt);
    return *series_;
  }

  // The main process reads for all, so the other hosts need not see the folder. They fail with it.
  void resume(EngineBase& engine) {
    if (has_partners()) require_newest_on_main(series().saver().location());
    Value found;
    try {
      if (distributed::is_main_process() || !has_partners()) found = read_newest();
    } catch (const std::exception& error) {
      value_of_main(message_of(error), kResumer);
      throw;
    }
    found = value_of_main(found, kResumer);
    if (found.is_null()) return;
    if (found.kind() != Value::Kind::dict) throw Error(found.as<std::string>());
    restore(engine, found.as<Dict>().get<std::string>("path"), found.as<Dict>().get<Dict>("state"));
  }

  // Those whose header cannot be read are tried first: they may be of a newer format, and the run
  // must then not go back behind them.
  Value read_newest() {
    std::vector<std::string> names = series().names();
    for (const StoredCheckpoint& stored : series().saver().list()) {
      if (!stored.error.empty() && is_resume_file_name(stored.name)) names.push_back(stored.name);
    }
    std::ranges::reverse(names);
    std::string cause;
    for (const std::string& name : names) {
      Dict state;
      try {
        state = series().saver().load(name);
      } catch (const FileError& error) {
        warn(error.what(), "; it is passed over");
        if (cause.empty()) cause = error.what();
        series().distrust(name);
        continue;
      }
      return Dict{{"path", series().path_of(name).string()}, {"state", std::move(state)}};
    }
    if (!names.empty()) {
      fail(kResumer, "no checkpoint in ", series().saver().location(), " can be read; to start",
           " anew, remove them or use another folder. The newest: ", cause);
    }
    return {};
  }

  void restore(EngineBase& engine, const std::filesystem::path& path, const Dict& state) {
    try {
      load_objects({{"engine", engine}}, own_rank_state(state));
    } catch (const std::exception& error) {
      fail("cannot resume from " + path.string(), message_of(error),
           ". A new run needs another folder");
    }
    resumed_from_ = state.get<int64_t>("iteration");
    if (engine.state().iteration == resumed_from_) saved_place_ = place_in_run(state);
    if (quiet_ || !distributed::is_main_process()) return;
    write_notice(
        concat("firesteel: resuming after iteration ", resumed_from_, " from ", path.string()));
  }

  EngineRef engine_;
  SaverMaker make_saver_;
  CheckpointSeries::Rules rules_;
  bool quiet_;
  std::shared_ptr<CheckpointSeries> series_;
  std::optional<std::pair<CheckpointInventory, ChangeTime>>
      left_;  // How the last run left the folder.
  bool resumed_ = false;
  bool has_started_ = false;
  int64_t resumed_from_ = 0;
  int64_t tried_at_ = 0;  // The iteration of the last save.
  std::string saved_place_;
  std::optional<std::filesystem::path> last_;
};

namespace {

ResumeHandle attach_resumer(EngineBase& engine, Resumer::SaverMaker make_saver,
                            const ResumeOptions& options) {
  if (engine.is_running()) fail(kResumer, "the engine is running; call this before run or start");
  const auto resumer = std::make_shared<Resumer>(engine, std::move(make_saver), options);
  track(engine, options.objects);
  const HandlerOptions first{kResumer, Order::first};
  const HandlerOptions last{kResumer, Order::last};
  const auto save = [resumer](EngineBase& settled) {
    if (!ends_leg(settled)) resumer->save(settled, false);
  };
  const auto release = [resumer](EngineBase& /*engine*/) { resumer->release(); };

  engine.on(events::started, [resumer](EngineBase& self) { resumer->start(self); }, first);
  keep_resumed_rates(engine);
  once_state_has_grown(engine, kResumer, [resumer](EngineBase& self) { resumer->prepare(self); });
  engine.on(
      options.on, [save](EngineBase& self) { self.defer(save, kResumer, Phase::save); }, last);
  // Before the other handlers of these events: a run that is not stopped never runs them here.
  const auto save_last = [resumer](EngineBase& self) {
    if (!ends_leg(self) || self.last_event() == events::interrupt)
      return resumer->save_last(self, true);
    if (self.last_event() != events::completed) return;
    self.defer([resumer](EngineBase& settled) { resumer->save_last(settled, false); }, kResumer,
               Phase::save);
  };
  engine.on(events::terminate | events::interrupt | events::completed, save_last, first);
  engine.on(
      events::completed,
      [release](EngineBase& self) { self.defer(release, kResumer, Phase::release); }, last);
  engine.on(events::exception_raised, release, last);
  return ResumeHandle(resumer);
}

}  // namespace
}  // namespace detail

void ResumeHandle::load() const { resumer_->load(); }

int64_t ResumeHandle::resumed_from_iteration() const { return resumer_->resumed_from(); }

std::optional<std::filesystem::path> ResumeHandle::last_checkpoint() const {
  return resumer_->last_checkpoint();
}

ResumeHandle save_and_resume(EngineBase& engine, const std::filesystem::path& folder,
                             const ResumeOptions& options) {
  if (folder.empty()) detail::fail(detail::kResumer, "expected a folder, got an empty path");
  const auto make_saver = [folder = std::filesystem::absolute(folder)] {
    return std::make_shared<DiskSaver>(folder, DiskSaverOptions{.require_empty = false});
  };
  return detail::attach_resumer(engine, make_saver, options);
}

ResumeHandle save_and_resume(EngineBase& engine, std::shared_ptr<CheckpointSaver> saver,
                             const ResumeOptions& options) {
  return detail::attach_resumer(engine, [saver = std::move(saver)] { return saver; }, options);
}

}  // namespace firesteel
