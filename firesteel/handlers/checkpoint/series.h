#pragma once

// The checkpoints of one handler: which are kept, and the writing of the next in the background.
// Only the main process writes. The others see what is stored.

#include <ATen/core/Tensor.h>

#include <future>
#include <optional>

#include "firesteel/checkpoint/diverged.h"
#include "firesteel/checkpoint/frozen_tensors.h"
#include "firesteel/checkpoint/saver.h"
#include "firesteel/checkpoint/snapshot.h"
#include "firesteel/engine/engine_base.h"
#include "firesteel/handlers/checkpoint/inventory.h"
#include "firesteel/handlers/checkpoint/write_options.h"
#include "firesteel/io/process/forks.h"

namespace firesteel::detail {

class CheckpointSeries : public std::enable_shared_from_this<CheckpointSeries> {
 public:
  struct Rules {
    /// Tells this series' checkpoints from others in the same place.
    std::string id;
    std::optional<int64_t> n_saved;
    bool greater_or_equal = false;
    /// A checkpoint takes the place of a kept one of its name, and gets no number.
    bool replaces = false;
    WriteOptions write;
    DivergenceCheck divergence{};
    FrozenTensors frozen{};
  };

  /// Takes over the checkpoints that an earlier run of the series left. It lists them unless they
  /// are `known`.
  CheckpointSeries(std::string_view where, std::shared_ptr<CheckpointSaver> saver, Rules rules,
                   std::optional<CheckpointInventory> known = {});
  CheckpointSeries(const CheckpointSeries&) = delete;
  CheckpointSeries& operator=(const CheckpointSeries&) = delete;
  ~CheckpointSeries();

  /// Whether a checkpoint of this name, with the score in `info`, would be kept.
  bool admits(const std::string& name, const Dict& info);
  /// Starts anew if `engine` has been restarted since the kept checkpoints were saved.
  void follow_restarts(const EngineBase& engine);
  /// Call it before training: non-finite values that the state holds already, as in a mask, will
  /// not keep it from being saved, and the first save can tell what is frozen from what changes.
  /// `state` is called only if the options need it.
  void note_beginning(const std::function<Dict()>& state);
  const Rules& rules() const { return rules_; }
  /// Waits for the write under way.
  CheckpointInventory& inventory();
  /// Allocates and touches the host memory for the first save in the background, so that the save
  /// stalls less. The functions are called only if that save is still to come and needs such
  /// memory. By default, `tensors` are those of `state`.
  void prepare(const std::function<Dict()>& state,
               const std::function<std::vector<at::Tensor>()>& tensors = {});
  /// Returns when `state` has been copied. `info` may hold a "score".
  void save(const std::string& name, const Dict& state, Dict info);
  /// Waits for the write under way, and throws its failure.
  void wait();
  /// Whether the last save was refused or failed.
  bool is_behind();
  /// Why it was refused, if its state had diverged.
  const std::string& divergence();

  /// From the first to be removed to the newest or best.
  std::vector<std::string> names();
  /// Makes a checkpoint that is damaged the first to be removed.
  void distrust(const std::string& name);
  CheckpointSaver& saver() const { return *saver_; }
  std::filesystem::path path_of(const std::string& name) const;

 private:
  using Kept = CheckpointInventory::Kept;

  FrozenFolder* frozen_folder() const;
  void write(const Kept& kept, const SplitState& split, const Dict& info);
  void remove_surplus();
  void write_in_background(const Kept& kept, SplitState split, Dict info);
  void report_to(EngineBase& engine);

  std::shared_ptr<CheckpointSaver> saver_;
  Rules rules_;
  std::shared_ptr<void> claim_;
  // The writer has these three to itself until `writing_` has been waited for.
  CheckpointInventory inventory_;
  bool behind_ = false;
  std::string divergence_;
  BackgroundWork writing_;
  std::shared_ptr<void> at_exit_;
  SnapshotMemory memory_;
  bool has_saved_ = false;
  const StateBase* reporting_to_ = nullptr;
  HandlerHandle reporter_;
};

/// What a checkpoint's header says of the run that saved it.
Dict progress_info(const EngineBase& engine);

}  // namespace firesteel::detail
