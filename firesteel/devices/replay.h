#pragma once

// What a back end does for the trainer's capture: it turns the graph of a step into something that
// runs quickly, again and again.

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "firesteel/graph/tracer.h"

namespace firesteel::detail {

/// A graph that is ready to run on its device.
class Replay {
 public:
  virtual ~Replay() = default;

  /// Does what `graph::interpret` does. `inputs` are the user's, with the traced sizes, strides and
  /// types. Every other input is read, and changed, where its bindings say. The outputs are new.
  virtual std::vector<at::Tensor> run(at::TensorList inputs, std::span<const double> numbers) = 0;

  /// Whether something has changed that this back end needs to stay, beyond what
  /// `Bindings::are_current` asks. The step must then be traced again.
  virtual bool is_stale() const { return false; }
};

/// Clipping and the optimizer's step, as calls on the outputs of a replay.
struct UpdateCalls {
  /// All that decides the kernels and their arguments, but for `numbers`.
  std::vector<int64_t> key;
  /// What may change in every step, such as the learning rates.
  std::vector<double> numbers;
  /// Makes the calls. Each of the numbers comes as a float32 scalar on the device.
  c10::function_ref<void(at::TensorList outputs, at::TensorList numbers)> launch;
  /// The outputs that the caller does not need afterwards.
  std::span<const size_t> unused_outputs;
};

/// A replay of a graph that has no update, which can go on with one.
class UpdatingReplay : public Replay {
 public:
  /// As `run`, and then `update`. The unused outputs are undefined.
  virtual std::vector<at::Tensor> run_and_update(at::TensorList inputs,
                                                 const UpdateCalls& update) = 0;
};

struct CompiledStep {
  /// Null if the back end cannot replay the graph.
  std::unique_ptr<Replay> replay;
  /// Why it cannot, in words for the user.
  std::string obstacle;
};

/// Lives from before a trace until its graph has been compiled.
class TraceScope {
 public:
  virtual ~TraceScope() = default;

  /// Says that the traced run was undone and its outputs dropped, since a replay takes its place.
  virtual void forget_run() {}
};

/// Makes the replays of one trainer on one device. They never run at the same time, so they may
/// share memory, and this must outlive them.
class Replayer {
 public:
  virtual ~Replayer() = default;

  /// The generator that the device's random operators use when they are given none.
  virtual at::Generator generator() const = 0;
  /// Whether a graph may have an update, whose number inputs change from run to run.
  virtual bool takes_update() const = 0;

  /// Says that a step will run uncaptured, and could use the memory that the replays hold.
  virtual void lend_memory() {}
  /// Says that a step is about to run beside the replays, uncaptured or for a new recording. If it
  /// might not fit, they may give up their memory, and are then stale.
  virtual void make_room() {}
  virtual std::unique_ptr<TraceScope> prepare_trace() = 0;
  /// `inputs` are the user's inputs, and `body` is the function that was traced on them. It changes
  /// no input and no generator.
  virtual CompiledStep compile(graph::Graph graph, const graph::Bindings& bindings,
                               at::TensorList inputs, graph::TracedBody body) = 0;
};

}  // namespace firesteel::detail
