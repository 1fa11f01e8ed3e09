#include "firesteel/handlers/checkpoint/resume.h"

#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <cstdio>

#include "firesteel/checkpoint/rank_states.h"
#include "firesteel/checkpoint/snapshot.h"
#include "firesteel/core/file_error.h"
#include "firesteel/distributed/collectives.h"
#include "firesteel/handlers/checkpoint/first_save.h"
#include "firesteel/handlers/checkpoint/series.h"
#include "firesteel/handlers/checkpoint/trial.h"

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

// Equal for two states of a run between which no iteration ran and no epoch began or ended.
std::string place_in_run(const Dict& state) {
  return concat(state.at("iteration"), ' ', state.at("epoch"), ' ', state.at("next"));
}

}  // namespace

class Resumer {
 public:
  using SaverMaker = std::function<std::shared_ptr<CheckpointSaver>()>;

  Resumer(SaverMaker make_saver, const ResumeOptions& options)
      : make_saver_(std::move(make_saver)),
        // Not the name of a Checkpoint's series, which may lack the engine.
        rules_{.id = "resume", .n_saved = options.n_saved, .write = options.write},
        quiet_(options.quiet) {
    series();
  }

  void start(EngineBase& engine) {
    if (TrialScope::active()) return;
    series();
    if (!std::exchange(resumed_, true)) {
      auto retry = c10::make_scope_exit([this] { resumed_ = false; });
      resume(engine);
      retry.release();
    } else {
      saved_place_.clear();
    }
  }

  void prepare(const EngineBase& engine) {
    if (series_) series_->prepare([&] { return distinct_tensors(engine.state_dict()); });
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
    if (state->get<Dict>("tracked").empty() && saved_place_.empty()) {
      warn(kResumer, ": the engine tracks nothing, so only its counters are saved; name the model",
           " and the optimizer in .objects");
    }
    const auto iteration = state->get<int64_t>("iteration");
    series().save(resume_file_name(std::to_string(iteration)), *state,
                  {{"iteration", iteration}, {"epoch", state->at("epoch")}});
    saved_place_ = std::move(place);
  }

  void save_last(EngineBase& engine) {
    save(engine, /*only_if_advanced=*/true);
    if (series_) series_->wait();
  }

  // Between runs the folder is free, even while the engine lives.
  void release() {
    if (TrialScope::active()) return;
    if (!distributed::is_main_process()) return;
    const auto drop = c10::make_scope_exit([this] { series_.reset(); });
    last_checkpoint();
  }

  std::optional<std::filesystem::path> last_checkpoint() {
    if (!series_) return last_;
    const std::vector<std::string> names = series_->names();
    if (!names.empty()) last_ = series_->path_of(names.back());
    return last_;
  }

  int64_t resumed_from() const { return resumed_from_; }

 private:
  CheckpointSeries& series() {
    if (!series_) series_ = std::make_shared<CheckpointSeries>(kResumer, make_saver_(), rules_);
    return *series_;
  }

  // Rank 0 reads for all, so the other hosts need not see the folder.
  void resume(EngineBase& engine) {
    const bool reads = distributed::get_rank() == 0 || !has_peers();
    const Value found = broadcast_value(reads ? read_newest() : Value(), kResumer);
    if (found.is_null()) return;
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
    for (const std::string& name : names) {
      Dict state;
      try {
        state = series().saver().load(name);
      } catch (const FileError& error) {
        warn(error.what(), "; it is passed over");
        series().distrust(name);
        continue;
      }
      return Dict{{"path", series().path_of(name).string()}, {"state", std::move(state)}};
    }
    if (!names.empty()) {
      fail(kResumer, "no checkpoint in ", series().saver().location(), " can be read; to start",
           " anew, remove them or use another folder");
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
    resumed_from_ = engine.state().iteration;
    saved_place_ = place_in_run(state);
    if (quiet_ || !distributed::is_main_process()) return;
    const std::string line = concat("firesteel: resuming after iteration ", resumed_from_, " from ",
                                    path.string(), '\n');
    std::fputs(line.c_str(), stderr);
  }

  SaverMaker make_saver_;
  CheckpointSeries::Rules rules_;
  bool quiet_;
  std::shared_ptr<CheckpointSeries> series_;
  bool resumed_ = false;
  int64_t resumed_from_ = 0;
  std::string saved_place_;
  std::optional<std::filesystem::path> last_;
};

namespace {

ResumeHandle attach_resumer(EngineBase& engine, Resumer::SaverMaker make_saver,
                            const ResumeOptions& options) {
  if (engine.is_running()) fail(kResumer, "the engine is running; call this before run or start");
  const auto resumer = std::make_shared<Resumer>(std::move(make_saver), options);
  track(engine, options.objects);
  const HandlerOptions first{kResumer, Order::first};
  const HandlerOptions last{kResumer, Order::last};
  const auto save = [resumer](EngineBase& settled) { resumer->save(settled, false); };
  const auto release = [resumer](EngineBase& /*engine*/) { resumer->release(); };

  engine.on(events::started, [resumer](EngineBase& self) { resumer->start(self); }, first);
  once_state_has_grown(engine, kResumer, [resumer](EngineBase& self) { resumer->prepare(self); });
  engine.on(options.on, [save](EngineBase& self) { self.defer(save, kResumer); }, last);
  // Before the other handlers of these events: a run that is not stopped never runs them here.
  engine.on(
      events::terminate | events::interrupt | events::completed,
      [resumer](EngineBase& self) { resumer->save_last(self); }, first);
  engine.on(
      events::completed, [release](EngineBase& self) { self.defer(release, kResumer); }, last);
  engine.on(events::exception_raised, release, last);
  return ResumeHandle(resumer);
}

}  // namespace
}  // namespace detail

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
