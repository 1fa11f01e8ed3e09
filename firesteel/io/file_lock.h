#pragma once

#include <sys/types.h>

#include <filesystem>
#include <memory>

#include "firesteel/io/process/private_descriptor.h"

namespace firesteel::detail {

class LockClaim;

/// Keeps everyone else from locking a file, until it is dropped or its process ends. The child of a
/// `fork` does not inherit it. Where the file system has no `flock`, a LockClaim stands in.
class FileLock {
 public:
  /// Null if someone else has the lock. Creates the file, and throws std::system_error if it
  /// cannot.
  static std::unique_ptr<FileLock> try_to_take(const std::filesystem::path& file);

  /// The process that has the lock: another than this one after a `fork`.
  pid_t holder() const { return holder_; }

 private:
  explicit FileLock(const std::filesystem::path& file);

  pid_t holder_;
  PrivateDescriptor descriptor_;
  std::shared_ptr<LockClaim> claim_;
};

}  // namespace firesteel::detail
