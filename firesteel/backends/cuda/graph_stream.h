#pragma once

// All that a replayer asks of CUDA. The tests have a stand-in for it, which runs on the CPU.

#include "firesteel/devices/replay.h"

namespace firesteel::detail::cuda {

/// The graphs of one pool work in the same memory.
enum class GraphPool : uint8_t { steps, updates };

/// Kernels that were captured, with their arguments.
class KernelGraph {
 public:
  virtual ~KernelGraph() = default;

  /// Runs them on the current stream.
  virtual void launch() = 0;

  /// What the captured function returned. They hold a launch's results until another graph of the
  /// pool is launched.
  std::vector<at::Tensor> outputs;
};

/// A stream that nothing else uses, and the pools of the graphs that are captured on it.
class GraphStream {
 public:
  virtual ~GraphStream() = default;

  /// Makes this the thread's current stream for as long as the result lives. Its work comes after
  /// that of the stream before, and ends with the scope.
  virtual std::unique_ptr<TraceScope> enter() = 0;
  /// Calls `body`, and keeps its kernels in place of running them. The stream must be entered.
  /// `drawn` has each generator that it draws from, and its outputs lie in new memory. If this
  /// fails, it throws the first error, and the device can be used as before.
  virtual std::unique_ptr<KernelGraph> capture(GraphPool pool, std::span<const at::Generator> drawn,
                                               graph::TracedBody body) = 0;
  /// Whether a step that needs as much memory as the pool of steps holds might not fit beside it.
  virtual bool lacks_room() const = 0;
};

}  // namespace firesteel::detail::cuda
