#pragma once

// One call of a model at one set of sizes, as the operators that it ran above autograd.

#include <optional>
#include <string>
#include <vector>

#include "firesteel/exporter/trace/call_outline.h"
#include "firesteel/graph/model/model_graph.h"
#include "firesteel/graph/rewrite/plain_calls.h"

namespace firesteel::detail::exporting {

using graph::label_of;
using graph::Slot;

/// A slice with the step 1. LibTorch's indexing leaves out one that keeps all of an axis, so it
/// cannot be a call that traces of different sizes must agree on.
struct AxisWindow {
  int64_t dim;
  int64_t start;
  int64_t stop;
};

struct TracedArgument {
  graph::ModelArgument::Kind kind = graph::ModelArgument::Kind::constant;
  c10::IValue constant;
  bool is_wrapped = false;  ///< The constant is a number that stands for a tensor.
  Slot slot = graph::kNoSlot;
  std::vector<AxisWindow> windows;  ///< Taken from the slot, one after the other.
  std::vector<TracedArgument> items;
  c10::TypePtr item_type;
};

struct TracedCall {
  c10::OperatorHandle op;
  std::vector<TracedArgument> arguments;
  std::vector<Slot> results;
  std::optional<c10::OperatorHandle> whole;  ///< The composite that it is a part of.
  bool has_data_dependent_shape = false;
};

struct TracedTensor {
  std::vector<int64_t> sizes;
  c10::ScalarType dtype;
  at::Tensor held;   ///< The tensor itself, if it is neither an input nor a result.
  std::string name;  ///< Empty unless a module has registered it.
  bool is_written = false;
};

/// A question about a tensor's values, whose answer C++ has had.
struct ValueTest {
  size_t calls_before;
  std::string op;
};

struct CallTrace {
  /// The model's weights, then its inputs, and then the rest as they were met.
  std::vector<TracedTensor> tensors;
  std::vector<TracedCall> calls;
  std::vector<ValueTest> tests;
  std::vector<OutlinedCall> outline;  ///< With each composite whole.
  std::vector<TracedArgument> outputs;
  Value result;  ///< With the index of an output in the place of each tensor.
  /// A rough measure of its work and memory, in elements.
  double cost = 0;

  /// As "aten.view.default (after the use of 'fc.weight')".
  std::string describe(size_t call) const;
  /// The same for an operator that runs after `calls_before` calls.
  std::string describe(std::string_view op, size_t calls_before) const;
};

/// What is left of an axis of that size.
int64_t size_within(const AxisWindow& window, int64_t size);

/// The position of `train` or its like among the arguments, if the operator follows a mode.
std::optional<size_t> mode_argument(const c10::OperatorHandle& op);

}  // namespace firesteel::detail::exporting
