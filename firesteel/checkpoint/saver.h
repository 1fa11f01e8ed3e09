#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "firesteel/core/value.h"

namespace firesteel {

struct StoredCheckpoint {
  std::string name;
  Dict info;
  std::string error;  ///< Why it cannot be read, or empty.
};

/// The `.safetensors` files of a folder, from their headers alone, the oldest save first.
FIRESTEEL_API std::vector<StoredCheckpoint> list_checkpoints(const std::filesystem::path& folder);

/// Where checkpoints go. A handler makes one call at a time, from any thread.
class FIRESTEEL_API CheckpointSaver {
 public:
  virtual ~CheckpointSaver() = default;

  /// Returns once the checkpoint is safe, and throws if it is not. One of the same name is
  /// replaced in one step.
  virtual void save(const std::string& name, const Dict& state, const Dict& info) = 0;
  virtual void remove(const std::string& name) = 0;

  /// What is stored, with the `info` that it was saved with. A run needs this and `load` to resume.
  virtual std::vector<StoredCheckpoint> list() { return {}; }
  /// Throws a FileError for a damaged checkpoint, and an older one is then tried.
  virtual Dict load(const std::string& name);
  /// The folder or address that names are below.
  virtual std::string location() const { return {}; }
};

namespace detail {
class FileLock;
class FrozenFolder;
struct DiskSaverAccess;
struct SplitState;
}  // namespace detail

struct DiskSaverOptions {
  bool create_dir = true;
  /// Refuses a folder that holds checkpoints already.
  bool require_empty = true;
};

/// Saves to a folder, durably, and keeps other processes out of it. It removes or replaces only
/// checkpoints that a DiskSaver wrote under the name that they have. In a job of several
/// processes, only the main one writes.
class FIRESTEEL_API DiskSaver : public CheckpointSaver {
 public:
  explicit DiskSaver(const std::filesystem::path& folder, const DiskSaverOptions& options = {});

  void save(const std::string& name, const Dict& state, const Dict& info) override;
  void remove(const std::string& name) override;
  std::vector<StoredCheckpoint> list() override;
  /// Maps the file, as `ReadOptions::map` does.
  Dict load(const std::string& name) override;
  std::string location() const override { return folder_.string(); }

 private:
  friend struct detail::DiskSaverAccess;

  std::filesystem::path path_of(const std::string& name) const;
  void write(const std::string& name, const detail::SplitState& split, const Dict& info);
  detail::FrozenFolder* frozen() const;

  std::filesystem::path folder_;
  std::shared_ptr<detail::FileLock> lock_;
  std::shared_ptr<detail::FrozenFolder> frozen_;
};

/// How a handler leaves frozen tensors out of its checkpoints.
struct detail::DiskSaverAccess {
  /// Null if `saver` must be given whole states.
  static FrozenFolder* frozen_folder(CheckpointSaver& saver);
  static void save(CheckpointSaver& saver, const std::string& name, const SplitState& split,
                   const Dict& info);
};

}  // namespace firesteel
