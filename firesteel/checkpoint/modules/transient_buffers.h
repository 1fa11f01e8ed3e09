#pragma once

#include <set>
#include <string>

#include "firesteel/core/api.h"

namespace firesteel {

/// Derive a module from this too, to mark buffers as Python's `persistent=False` does. Files of
/// weights leave such a buffer out, and need not have it. A run's checkpoints keep it.
class FIRESTEEL_API TransientBuffers {
 public:
  virtual ~TransientBuffers() = default;

  /// Names of the module's own buffers, and not of its children's.
  std::set<std::string> transient_buffers;
};

}  // namespace firesteel
