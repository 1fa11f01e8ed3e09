#pragma once

#include <chrono>
#include <filesystem>
#include <memory>
#include <optional>

#include "firesteel/checkpoint/saved_objects.h"
#include "firesteel/checkpoint/saver.h"
#include "firesteel/handlers/checkpoint/write_options.h"

namespace firesteel {

struct ResumeOptions {
  /// When to save. The end of a run, and its `terminate` or `interrupt`, always save.
  EventSet on =
      events::epoch_completed | events::iteration_completed.every(std::chrono::minutes(10));
  /// How many of the newest checkpoints are kept. `std::nullopt` keeps all.
  std::optional<int64_t> n_saved = 2;
  /// What to save beside all that the engine tracks already.
  SavedObjects objects;
  WriteOptions write;
  /// Leaves out the line on stderr that says where the run resumes.
  bool quiet = false;
};

namespace detail {
class Resumer;
}

/// Tells what `save_and_resume` has done. Saving goes on even if the handle is dropped.
class FIRESTEEL_API ResumeHandle {
 public:
  explicit ResumeHandle(std::shared_ptr<detail::Resumer> resumer) : resumer_(std::move(resumer)) {}

  /// Loads the newest checkpoint now, and not when the first run starts. Use it if the program
  /// needs the weights or the counters before `run`, say to generate its training data. Call it
  /// after everything has been attached.
  void load() const;

  /// 0 for a new run, and until the checkpoint is loaded.
  int64_t resumed_from_iteration() const;
  /// The newest checkpoint. It waits for a write under way.
  std::optional<std::filesystem::path> last_checkpoint() const;

 private:
  std::shared_ptr<detail::Resumer> resumer_;
};

/// Saves the engine and all that it tracks to `folder`, and when its first run starts, goes on from
/// the newest whole checkpoint there. Throws if another run is using the folder.
FIRESTEEL_API ResumeHandle save_and_resume(EngineBase& engine, const std::filesystem::path& folder,
                                           const ResumeOptions& options = {});

/// The same, with a saver that overrides `list` and `load`.
FIRESTEEL_API ResumeHandle save_and_resume(EngineBase& engine,
                                           std::shared_ptr<CheckpointSaver> saver,
                                           const ResumeOptions& options = {});

}  // namespace firesteel
