#pragma once

// Makes a Graph of a function by running it once.

#include <c10/util/FunctionRef.h>

#include <functional>

#include "firesteel/graph/bindings.h"
#include "firesteel/graph/undo.h"

namespace firesteel::detail::graph {

/// The function to trace. It holds its inputs itself, and returns its outputs.
using TracedBody = c10::function_ref<std::vector<at::Tensor>()>;

struct TraceOptions {
  c10::Device device = c10::kCPU;
  /// The generator that the device's random operators use when they are given none.
  at::Generator generator;
  /// Called with the body's outputs, to trace the `update` stage. That stage is recorded and not
  /// run: a call that writes in place and returns nothing, as `_fused_adam_` does, is skipped. The
  /// real arguments of `_fused_*` and of `scalar_tensor` become the graph's number inputs.
  std::function<void(at::TensorList outputs)> update;
  /// The name of the input that lies in a storage, or "".
  std::function<std::string(const c10::Storage&)> name_of;
  /// Puts zeros in place of the CPU's matrix products, which are most of a large model's work. The
  /// function must have no effects but those of its operators, since it is run again if that fails.
  bool skips_products = false;
  /// Says that other threads may draw from `generator` meanwhile. Their draws are then no obstacle,
  /// and the trace's undo has that generator only if the function draws from it too.
  bool shares_generator = false;
};

inline constexpr const char* kChangesBatch = "it changes its batch in place";

struct Trace {
  /// What the body returned. An output that lay in an input's memory is a copy.
  std::vector<at::Tensor> outputs;
  /// Why the function cannot be a graph, in words for the user. If it is not empty, the function
  /// still ran to its end, and the members below are incomplete.
  std::string obstacle;

  Graph graph;
  Bindings bindings;
  /// Whether TorchScript made some of the calls. Its executor rewrites a function after the first
  /// few runs, so two traces of one function may differ.
  bool has_script = false;
  /// Whether products were skipped, so that the run must be taken back. It then has no obstacle.
  bool is_hollow = false;
  /// Takes the run back.
  Undo undo;
};

/// Runs `body` once. Each of `inputs` is on the device, and fills a storage of its own. If memory
/// runs out, the run is taken back before the error is passed on.
FIRESTEEL_API Trace trace(const TraceOptions& options, at::TensorList inputs, TracedBody body);

}  // namespace firesteel::detail::graph
