#pragma once

namespace firesteel {

/// How a handler writes its checkpoints.
struct WriteOptions {
  /// Copies the state to host memory and writes it on another thread, so training waits only for
  /// the copy. That memory is kept for the next save. If false, training waits for the whole write,
  /// and no copy is made.
  bool background = true;
  /// Saves nothing when training has made a model or an optimizer NaN, or a parameter infinite.
  bool require_finite = true;
  /// Makes a failed write end the run with its error. Otherwise it is a warning.
  bool stop_on_failure = true;
  /// Stores large frozen weights once, in the subfolder `frozen`, which a checkpoint then needs. If
  /// false, each checkpoint is one whole file.
  bool share_frozen = true;
};

}  // namespace firesteel
