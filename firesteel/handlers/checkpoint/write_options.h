#pragma once

namespace firesteel {

/// How a handler writes its checkpoints.
struct WriteOptions {
  /// Stalls only to copy the state to host memory, which is kept for the next save. Otherwise the
  /// write needs no such copy.
  bool background = true;
  /// Saves nothing when training has made a model or an optimizer NaN, or a parameter infinite.
  bool require_finite = true;
  /// Makes a failed write end the run with its error. Otherwise it is a warning.
  bool stop_on_failure = true;
};

}  // namespace firesteel
