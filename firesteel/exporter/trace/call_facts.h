#pragma once

// What a model's tracer must know of a call.

#include "firesteel/graph/operators.h"

namespace firesteel::detail::exporting {

/// Whether it gives C++ a number that depends on a tensor's values, as `item` does.
bool reads_values(const graph::LiveCall& call);
/// Whether it does what it would not do in evaluation mode.
bool shows_training_mode(const graph::LiveCall& call);
bool draws_numbers(const graph::LiveCall& call);
/// Whether it takes no more than sizes, a dtype and a device from its tensors.
bool ignores_values(const graph::LiveCall& call);
bool leaves_memory_unset(const graph::LiveCall& call);
/// Whether the values of its arguments decide the shape of its result.
bool shapes_by_values(const graph::LiveCall& call);
/// The tensors whose values it changes.
std::vector<at::Tensor> written_by(const graph::LiveCall& call);
/// For each element of its result, roughly, with a pass over memory as 1.
double work_of(const graph::LiveCall& call);
/// How many small operators it runs, roughly. A recurrent layer runs some for each step.
double calls_within(const graph::LiveCall& call);

/// If the call resizes an empty tensor, the call that makes such a tensor anew.
std::optional<graph::LiveCall> as_allocation(const graph::LiveCall& call);

/// The operator that a graph holds for `op`. It takes the first of the same arguments.
c10::OperatorHandle recorded_form(const c10::OperatorHandle& op);

/// Refuses if the backward pass of `output` would run more than its operators' own derivatives.
void require_plain_backward(const at::Tensor& output);

}  // namespace firesteel::detail::exporting
