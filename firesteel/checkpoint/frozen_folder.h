#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <tuple>

#include "firesteel/core/value.h"

namespace firesteel::detail {

/// The files in `frozen/` of a folder of checkpoints. They never change, and hold tensors under
/// their `content_key`. Call it only with the folder's lock, from any thread.
class FrozenFolder {
 public:
  /// A file's name, as a checkpoint gives it. The file is not collected while this is held.
  using Hold = std::shared_ptr<const std::string>;
  /// By key.
  using Holds = std::map<std::string, Hold>;

  /// The one object of this process for the canonical `folder`.
  static std::shared_ptr<FrozenFolder> of(const std::filesystem::path& folder);
  explicit FrozenFolder(std::filesystem::path folder) : folder_(std::move(folder)) {}

  /// Those of `keys` that sound files hold. A file that another folder of the run has, such as
  /// `checkpoints/` beside `best/`, becomes this one's too by a hard link.
  Holds find(const std::set<std::string>& keys);
  /// Writes a new file of `tensors`, which are named by their keys, durably.
  Holds store(const Dict& tensors);
  /// Removes the files that nothing holds and that no checkpoint in the folder names. It removes
  /// none while there is a checkpoint that it cannot read. Never throws.
  void collect();

 private:
  /// The inode, the size and the time of the last write.
  using Version = std::tuple<uint64_t, int64_t, int64_t, int64_t>;

  struct StoredFile {
    Version version;
    std::map<std::string, uint64_t> keys;  // With their bytes. Empty if it is damaged.
    bool is_checked = false;          // Whether this process has written or read all its bytes.
    std::filesystem::path needed_by;  // A checkpoint that named it, when one was last looked for.
  };

  static std::optional<Version> version_at(const std::filesystem::path& path);
  void refresh();
  void take(const std::string& file, const std::set<std::string>& wanted, Holds& found);
  void link_from_neighbours(const std::set<std::string>& wanted, Holds& found);
  void remove_unneeded();

  const std::filesystem::path folder_;
  std::mutex mutex_;
  std::map<std::string, StoredFile> files_;
  std::map<std::string, std::weak_ptr<const std::string>> holds_;
};

}  // namespace firesteel::detail
