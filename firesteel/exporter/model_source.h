#pragma once

// The two ways from a model to the graphs that are written.

#include "firesteel/exporter/export_call.h"
#include "firesteel/exporter/sizes/graph_run.h"

namespace firesteel::detail::exporting {

enum class ModelFormat : uint8_t { onnx, pt2 };

struct ExportGraphs {
  graph::BoundGraph evaluation;
  std::optional<graph::BoundGraph> training;  ///< Only for a .pt2 file.
  /// What `evaluation` must still give after it has been rewritten.
  std::vector<Evidence> evidence;
  c10::Device device = c10::kCPU;
};

/// Traces a module or a function.
ExportGraphs trace_model(const ExportSubject& subject, const ExportExamples& examples,
                         const ExportOptions& options, ModelFormat format);

/// Takes an exported model's own graphs. `examples` may be null.
ExportGraphs copy_model(const ExportedModuleImpl& model, const ExportExamples& examples,
                        const ExportOptions& options, ModelFormat format);

/// Traces an exported model for ONNX, which takes apart the composites that have no rule. `copied`
/// gives the examples and the dynamic axes.
ExportGraphs trace_copied(ExportedModuleImpl& model, const ExportGraphs& copied);

}  // namespace firesteel::detail::exporting
