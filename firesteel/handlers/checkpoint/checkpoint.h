#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "firesteel/checkpoint/saved_objects.h"
#include "firesteel/checkpoint/saver.h"
#include "firesteel/core/goal.h"
#include "firesteel/handlers/checkpoint/write_options.h"

namespace firesteel {

struct CheckpointOptions {
  std::string filename_prefix;
  /// With a score, the checkpoints with the best are kept; with none, the newest.
  std::function<double(const EngineBase&)> score_function;
  /// Names the score in file names. With no `score_function`, the score is this metric.
  std::string score_name;
  /// By default the metric's own. A score from a function, or given to `save`, is better if it is
  /// higher.
  std::optional<Goal> goal;
  /// How many are kept. `std::nullopt` keeps all.
  std::optional<int64_t> n_saved = 1;
  /// The step in file names. By default, the iteration of the engine that calls the handler.
  std::function<int64_t(const EngineBase&)> global_step_transform;
  /// Text with any of {filename_prefix}, {name}, {global_step}, {score_name} and {score}, which
  /// ends in ".{ext}".
  std::string filename_pattern;
  /// Lets a score that equals the worst kept one replace it.
  bool greater_or_equal = false;
  WriteOptions write;
};

/// A handler that saves objects, and keeps the last or the best few. An old checkpoint is removed
/// only once the new one is safe. A name that is taken gets a number, as in `model_10_2`. After a
/// `restart` of the trainer it starts anew, and the earlier files stay. Copies share their state.
class FIRESTEEL_API Checkpoint {
 public:
  /// Checkpoints that the saver has from an earlier run, under the same names, count as kept.
  Checkpoint(SavedObjects to_save, std::shared_ptr<CheckpointSaver> saver,
             CheckpointOptions options = {});

  /// Saves now; or, if a running engine is among the objects, once it is between iterations.
  void operator()(const EngineBase& engine) const;
  /// For a loop with no engine. It takes a score if the options have a `score_name`.
  void save(int64_t global_step, std::optional<double> score = {}) const;
  /// Waits for the write under way, and throws if it failed. A run does so when it ends.
  void wait() const;

  /// The checkpoints that are kept, with the newest or the best last. This and `last_checkpoint`
  /// first wait for a write under way.
  std::vector<std::filesystem::path> checkpoints() const;
  std::optional<std::filesystem::path> last_checkpoint() const;
  /// Forgets the checkpoints saved so far. Their files stay, and are no longer removed to make
  /// room.
  void reset() const;

  /// Restores the objects from `last_checkpoint`.
  void reload_objects() const;
  /// Restores some or all of the objects in a file, including those that an engine tracked.
  static void load_objects(const SavedObjects& to_load, const std::filesystem::path& path);
  /// Scores by a metric. A `sign` of -1 keeps the lowest values.
  static std::function<double(const EngineBase&)> get_default_score_fn(std::string metric,
                                                                       double sign = 1);

 private:
  struct Core;
  std::shared_ptr<Core> core_;
};

/// A Checkpoint that saves to a folder.
class FIRESTEEL_API ModelCheckpoint : public Checkpoint {
 public:
  ModelCheckpoint(SavedObjects to_save, const std::filesystem::path& folder,
                  CheckpointOptions options = {}, const DiskSaverOptions& disk = {});
};

}  // namespace firesteel
