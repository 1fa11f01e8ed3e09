#pragma once

// What the tracer must know of a call, and the operator's schema does not say in one word.

#include <ATen/core/dispatch/Dispatcher.h>

#include <vector>

#include "firesteel/graph/watch/operator_watch.h"

namespace firesteel::detail::graph {

/// The tensors in these values and in their lists, undefined ones included.
std::vector<at::Tensor> tensors_in(c10::ArrayRef<c10::IValue> values);

/// Whether a graph holds `tensor` as a constant and not as an operand: it is undefined, a C++
/// number that LibTorch wrapped, or one of LibTorch's unchangeable zeros.
bool is_constant(const at::Tensor& tensor);

/// `tensors_in`, less the constants.
std::vector<at::Tensor> operands_in(c10::ArrayRef<c10::IValue> values);

/// Whether the two have one dtype, and the same sizes, strides and offset.
bool is_same_view(const at::Tensor& a, const at::Tensor& b);

/// The one of `arguments` that has this name in the operator's schema, or None if there is none.
const c10::IValue& argument_named(std::string_view name, const c10::OperatorHandle& op,
                                  c10::ArrayRef<c10::IValue> arguments);

/// Whether the operator takes lengths or positions from a tensor's memory, in a way that calls no
/// other operator and so leaves no trace. `ctc_loss` does.
bool reads_sizes_on_host(const OperatorCall& call);

/// A call with its real arguments.
struct LiveCall {
  const c10::OperatorHandle& op;
  std::vector<c10::IValue> arguments;

  /// None, if the operator has no such argument.
  const c10::IValue& operator[](std::string_view argument) const {
    return argument_named(argument, op, arguments);
  }
  /// Whether this is a form of that operator, as in `is("aten::add")`.
  bool is(std::string_view name) const { return op.operator_name().name == name; }

  /// The arguments whose values it changes.
  std::vector<at::Tensor> changed() const;
  /// Whether the number that it returns follows from sizes and strides alone.
  bool asks_for_layout() const;
  bool has_data_dependent_shape() const;
  /// For an operator that may be random: whether this call takes numbers from the default
  /// generator.
  bool draws_from_default() const;
};

}  // namespace firesteel::detail::graph
