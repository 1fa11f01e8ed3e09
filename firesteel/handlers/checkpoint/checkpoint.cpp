#include "firesteel/handlers/checkpoint/checkpoint.h"

#include <cmath>

#include "firesteel/checkpoint/file/checkpoint_file.h"
#include "firesteel/checkpoint/file/state_layout.h"
#include "firesteel/checkpoint/rank_states.h"
#include "firesteel/distributed/agreement.h"
#include "firesteel/distributed/ranks.h"
#include "firesteel/engine/access.h"
#include "firesteel/engine/trial.h"
#include "firesteel/handlers/checkpoint/file_names.h"
#include "firesteel/handlers/checkpoint/first_save.h"
#include "firesteel/handlers/checkpoint/series.h"
#include "firesteel/handlers/subjects/scoring.h"

namespace firesteel {
namespace {

// The objects' state, without that of the user's functions, which may have nothing to give yet.
Dict state_of_tensors(SavedObjects objects) {
  for (SavedObject& saved : objects) {
    if (auto* functions = std::get_if<AnyStateful>(&saved.object))
      functions->state_dict = [] { return Dict(); };
  }
  return detail::state_of_objects(objects);
}

void restore_from(const SavedObjects& objects, const std::filesystem::path& path,
                  const Dict& state) {
  try {
    detail::load_objects(objects, detail::own_rank_state(state));
  } catch (const std::exception& error) {
    detail::fail("cannot load " + path.string(), detail::message_of(error));
  }
}

}  // namespace

struct Checkpoint::Core {
  Core(SavedObjects to_save, std::shared_ptr<CheckpointSaver> given_saver, CheckpointOptions given)
      : objects(std::move(to_save)),
        options(std::move(given)),
        names(options, objects.size() == 1 ? objects[0].name : "checkpoint") {
    if (objects.empty()) detail::fail("Checkpoint", "expected an object to save, got none");
    detail::check_objects("Checkpoint", objects);
    if (options.score_function) {
      score.emplace(options.score_function);
    } else if (!options.score_name.empty()) {
      score.emplace(options.score_name);
    }
    series = std::make_shared<detail::CheckpointSeries>(
        "Checkpoint", std::move(given_saver),
        detail::CheckpointSeries::Rules{names.series(is_scored()), options.n_saved,
                                        options.greater_or_equal, names.is_fixed(), options.write});
    if (score && options.goal) series->inventory().set_goal(*options.goal);
    series->note_beginning([this] { return state_of_tensors(objects); });
  }

  bool is_scored() const { return score.has_value(); }

  // An engine's state is whole only between iterations, which one that has failed never reaches.
  EngineBase* busy_engine() const {
    if (detail::outermost_engine() == nullptr) return nullptr;
    for (const SavedObject& saved : objects) {
      const auto* engine = std::get_if<EngineRef>(&saved.object);
      if (engine != nullptr && engine->get().is_running() && engine->get().error() == nullptr) {
        return &engine->get();
      }
    }
    return nullptr;
  }

  struct Rating {
    double score;
    Goal goal;
  };

  void save(int64_t global_step, std::optional<Rating> rating, Dict info) const {
    const bool is_nan = rating && std::isnan(rating->score);
    const bool is_main = distributed::is_main_process();
    if (is_nan && is_main)
      detail::warn("Checkpoint: the score is NaN at step ", global_step, ", so nothing is saved");
    const std::string name =
        names.file(global_step, rating ? std::optional(rating->score) : std::nullopt);
    info["global_step"] = global_step;
    if (rating) {
      info["score"] = rating->score;
      series->inventory().set_goal(rating->goal);
    }
    const bool wanted = is_main && !is_nan && (!rating || series->admits(name, info));
    if (!wanted && !detail::saves_with_others()) return;
    const auto state = detail::state_of_job(objects, detail::state_of_objects(objects), wanted);
    if (state) series->save(name, detail::without_transient(*state), std::move(info));
  }

  SavedObjects objects;
  CheckpointOptions options;
  detail::CheckpointNames names;
  std::optional<Score> score;
  std::shared_ptr<detail::CheckpointSeries> series;
};

Checkpoint::Checkpoint(SavedObjects to_save, std::shared_ptr<CheckpointSaver> saver,
                       CheckpointOptions options)
    : core_(std::make_shared<Core>(std::move(to_save), std::move(saver), std::move(options))) {
  core_->series->prepare([&] { return state_of_tensors(core_->objects); },
                         [&] { return detail::expected_tensors(core_->objects); });
  const auto prepare = [weak = std::weak_ptr(core_)](EngineBase& /*engine*/) {
    const auto core = weak.lock();
    if (!core) return;
    core->series->prepare([&] { return detail::state_of_objects(core->objects); });
  };
  for (const SavedObject& saved : core_->objects) {
    if (const auto* engine = std::get_if<EngineRef>(&saved.object)) {
      detail::once_state_has_grown(engine->get(), "Checkpoint", prepare);
    }
  }
}

void Checkpoint::operator()(const EngineBase& engine) const {
  if (detail::TrialScope::active()) return;
  const CheckpointOptions& options = core_->options;
  const int64_t step = options.global_step_transform ? options.global_step_transform(engine)
                                                     : engine.state().iteration;
  std::optional<Core::Rating> rating;
  if (const auto& score = core_->score) {
    rating = {(*score)(engine),
              detail::goal_of("Checkpoint", *score, engine, options.goal, Goal::maximize)};
  }
  const EngineBase& run =
      detail::outermost_engine() != nullptr ? *detail::outermost_engine() : engine;
  if (!detail::EngineAccess::loop(run).is_evaluator()) core_->series->follow_restarts(run);
  if (EngineBase* busy = core_->busy_engine()) {
    const auto later = [core = core_, step, rating](const EngineBase& settled) {
      core->save(step, rating, detail::progress_info(settled));
    };
    return busy->defer(later, "Checkpoint", Phase::save);
  }
  core_->save(step, rating, detail::progress_info(run));
}

void Checkpoint::save(int64_t global_step, std::optional<double> score) const {
  if (score.has_value() != core_->is_scored()) {
    detail::fail("Checkpoint::save", score ? "got a score, and the options have no score_name"
                                           : "expected a score, as the options ask for one");
  }
  if (detail::TrialScope::active()) return;
  const Goal goal = core_->options.goal.value_or(Goal::maximize);
  core_->save(global_step, score ? std::optional(Core::Rating{*score, goal}) : std::nullopt, {});
}

void Checkpoint::wait() const { core_->series->wait(); }
void Checkpoint::reset() const { core_->series->inventory().forget(); }

std::vector<std::filesystem::path> Checkpoint::checkpoints() const {
  std::vector<std::filesystem::path> paths;
  for (const auto& name : core_->series->names()) paths.push_back(core_->series->path_of(name));
  return paths;
}

std::optional<std::filesystem::path> Checkpoint::last_checkpoint() const {
  const auto paths = checkpoints();
  return paths.empty() ? std::nullopt : std::optional(paths.back());
}

void Checkpoint::reload_objects() const {
  constexpr std::string_view where = "Checkpoint::reload_objects";
  Dict found;
  if (distributed::is_main_process() || !detail::has_partners()) {
    if (const auto path = last_checkpoint()) {
      found = {{"path", path->string()},
               {"state", core_->series->saver().load(path->filename().string())}};
    }
  }
  found = Dict(detail::value_of_main(found, where).as<Dict>());
  if (found.empty()) detail::fail(where, "nothing has been saved yet");
  restore_from(core_->objects, found.get<std::string>("path"), found.get<Dict>("state"));
}

void Checkpoint::load_objects(const SavedObjects& to_load, const std::filesystem::path& path) {
  detail::check_objects("Checkpoint::load_objects", to_load);
  restore_from(to_load, path, load_checkpoint(path, {.map = true}));
}

std::function<double(const EngineBase&)> Checkpoint::get_default_score_fn(std::string metric,
                                                                          double sign) {
  if (sign != 1 && sign != -1) {
    detail::fail("Checkpoint::get_default_score_fn", "expected a sign of 1 or -1, got ", sign);
  }
  return [metric = std::move(metric), sign](const EngineBase& engine) {
    return sign * engine.state().metrics.get<double>(metric);
  };
}

ModelCheckpoint::ModelCheckpoint(SavedObjects to_save, const std::filesystem::path& folder,
                                 CheckpointOptions options, const DiskSaverOptions& disk)
    : Checkpoint(std::move(to_save), std::make_shared<DiskSaver>(folder, disk),
                 std::move(options)) {}

}  // namespace firesteel
