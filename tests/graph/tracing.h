#pragma once

#include <ATen/CPUGeneratorImpl.h>
#include <torch/torch.h>

#include "firesteel/graph/interpreter.h"
#include "firesteel/graph/tracer.h"
#include "firesteel/graph/verifier.h"
#include "tests/support/support.h"

namespace firesteel::testing {

namespace graph = detail::graph;
using Tensors = std::vector<at::Tensor>;
using Function = std::function<Tensors(const at::Tensor&)>;

/// Traces `function` on a copy of `x`, and takes its effects back.
inline graph::Trace traced(const Function& function, const at::Tensor& x,
                           graph::TraceOptions options = {}) {
  options.generator = at::detail::getDefaultCPUGenerator();
  const at::Tensor input = x.clone();
  graph::Trace trace = graph::trace(options, input, [&] { return function(input); });
  trace.undo.restore();
  if (trace.obstacle.empty()) graph::verify(trace.graph, "the test's trace");
  return trace;
}

inline Tensors interpreted(const graph::Graph& step, const graph::Bindings& bindings,
                           const at::Tensor& x, const std::vector<double>& numbers = {}) {
  return graph::interpret(step, bindings.with(x), numbers, bindings.generator);
}

inline std::vector<std::string> operators_of(const graph::Graph& step) {
  std::vector<std::string> names;
  names.reserve(step.nodes.size());
  for (const graph::Node& node : step.nodes) names.push_back(node.name());
  return names;
}

inline void expect_equal(const Tensors& actual, const Tensors& expected) {
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i) EXPECT_TRUE(close(actual[i], expected[i], 0, 0)) << i;
}

}  // namespace firesteel::testing
