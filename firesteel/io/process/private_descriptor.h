#pragma once

// Descriptors that the child of a `fork` closes at once. A `flock` or a connection lasts until
// every copy of its descriptor is closed, so a child that kept one would keep it past its parent's
// death.

#include <sys/types.h>

#include <filesystem>

#include "firesteel/io/process/forks.h"

namespace firesteel::detail {

/// An open file that only this process has. It is closed when this object is destroyed.
class PrivateDescriptor {
 public:
  PrivateDescriptor() = default;
  PrivateDescriptor(const PrivateDescriptor&) = delete;
  PrivateDescriptor& operator=(const PrivateDescriptor&) = delete;
  ~PrivateDescriptor() { close(); }

  /// Closes the file that it had, and opens `path`. Returns what `::open` does, with its errno.
  int open(const std::filesystem::path& path, int flags, mode_t mode);
  /// Also gives up the file's `flock`, if it has one.
  void close();
  /// -1 if no file is open, and in a forked child.
  int get() const { return home_.is_here() ? descriptor_ : -1; }

 private:
  HomeProcess home_;
  int descriptor_ = -1;
};

/// The same for a descriptor that another library owns, and may close at any time.
void keep_from_children(int descriptor);

}  // namespace firesteel::detail
