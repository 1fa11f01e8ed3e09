#pragma once

// Calls a model once, and writes down its operators. The tensors that it changes get their values
// back.

#include <functional>

#include "firesteel/core/error.h"
#include "firesteel/exporter/trace/call_trace.h"

namespace firesteel::detail::exporting {

struct NamedWeight {
  graph::ModelWeight::Role role;
  std::string name;
  at::Tensor tensor;
};

struct TraceSubject {
  std::function<Value(const std::vector<at::Tensor>&)> call;
  std::vector<NamedWeight> weights;
  c10::Device device = c10::kCPU;
  /// Whether a composite is one call. If not, its parts are traced.
  bool (*keeps_whole)(const c10::OperatorHandle&) = nullptr;
  /// Whether the graph will be trained, so that gradients matter and parameters change.
  bool is_for_training = false;
  bool enables_gradients = false;
  bool inputs_require_grad = false;
  /// Nothing has switched the model to evaluation mode, so a sign of training mode is refused.
  bool has_unknown_mode = false;
};

/// The model has thrown, as it may at sizes that it is not made for. Any other Error of a trace
/// says what no graph can hold.
struct ModelFailure : Error {
  using Error::Error;
};

struct TracedRun {
  CallTrace trace;
  std::vector<at::Tensor> outputs;
};

/// The model gets copies of `inputs`. If `pattern` is not null, the trace is refused as soon as an
/// operator gives fewer tensors than it did there, before C++ can index past their end.
TracedRun trace_call(const TraceSubject& subject, const std::vector<at::Tensor>& inputs,
                     const CallTrace* pattern = nullptr);

/// Refuses unless each of `trace.tests` only checks the values: with the other answer, the model
/// must throw before it calls another operator.
void require_only_checks(const TraceSubject& subject, const std::vector<at::Tensor>& inputs,
                         const CallTrace& trace);

}  // namespace firesteel::detail::exporting
