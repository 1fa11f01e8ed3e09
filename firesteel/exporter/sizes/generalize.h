#pragma once

// Makes one graph of traces that differ only in sizes and numbers. Each number that differs becomes
// a formula of the sizes of the tensors before it.

#include "firesteel/exporter/sizes/number_writer.h"
#include "firesteel/exporter/trace/model_tracer.h"

namespace firesteel::detail::exporting {

struct Generalized {
  /// It has no types, layers or port names yet. It is whole unless a number is unexplained.
  graph::BoundGraph model;
  std::vector<OpenNumber> open;
  std::vector<size_t> call_nodes;  ///< For each call of the traces, the index of its node.
};

/// The formulas come from the first `fitted` traces, and the rest must bear them out.
Generalized generalize(const TraceSubject& subject, size_t input_count,
                       const std::vector<const CallTrace*>& traces, size_t fitted);

}  // namespace firesteel::detail::exporting
