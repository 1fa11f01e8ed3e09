#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "firesteel/formats/hub/blob.h"

namespace firesteel::detail::hub {

bool is_file(const Path& path);
bool has_size_of(const Path& path, const Announced& file);

/// One model's part of the cache, laid out as `huggingface_hub` does: blobs/HASH has the content,
/// snapshots/COMMIT/FILE links to it, and refs/REVISION names a commit.
class Cache {
 public:
  /// Downloads go to `folder`, or if it is empty to the shared cache, which is read in both cases.
  Cache(const Path& folder, const std::string& model);

  /// The commit that `revision` stood for when it was last used, or empty.
  std::string commit_of(const std::string& revision) const;
  void remember(const std::string& revision, const std::string& commit) const;

  std::optional<Path> find(const std::string& commit, const std::string& file) const;
  /// Whether a result of `find` is where downloads go.
  bool holds(const Path& path) const;
  /// Where a release that checked no download, and recorded no commit, would have put the file.
  Path former_place(const std::string& revision, const std::string& file) const;

  /// Puts the file in the snapshot of its commit. The content comes from a copy on this machine
  /// that has the right hash, or else from `download`, which checks it.
  Path store(const std::string& revision, const std::string& file, const Announced& announced,
             const std::function<void(PartialBlob&)>& download) const;

 private:
  std::vector<Path> folders_;  // The first is written to.
  Path former_;
};

}  // namespace firesteel::detail::hub
