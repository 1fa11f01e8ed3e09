#pragma once

// The content of one file, on its way into the cache.

#include "firesteel/formats/hub/answers.h"
#include "firesteel/formats/hub/settings.h"
#include "firesteel/io/process/private_descriptor.h"

namespace firesteel::detail::hub {

/// How the file at `path` differs from the announced one, or empty if it does not.
std::string difference(const Path& path, const Announced& file);

/// Waits for the lock that `huggingface_hub` takes too, so that one process downloads a file while
/// the others wait. The child of a `fork` does not inherit it.
class BlobLock {
 public:
  explicit BlobLock(const Path& path);

  /// False on a file system that has no locks.
  bool is_held() const { return descriptor_.get() >= 0; }

 private:
  PrivateDescriptor descriptor_;
};

/// The bytes that have arrived. Under a lock they outlast the process, and the next one goes on.
class PartialBlob {
 public:
  PartialBlob(Path blob, const BlobLock& lock);
  PartialBlob(const PartialBlob&) = delete;
  PartialBlob& operator=(const PartialBlob&) = delete;
  ~PartialBlob();

  const Path& path() const { return path_; }
  uint64_t size() const { return size_; }
  void append(std::string_view bytes);
  void cut_to(uint64_t size);
  /// Gives it the blob's own name.
  void commit();

 private:
  void check(bool worked) const;

  Path blob_;
  Path path_;
  bool is_resumable_;
  int descriptor_ = -1;
  uint64_t size_ = 0;
};

}  // namespace firesteel::detail::hub
