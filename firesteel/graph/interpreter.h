#pragma once

// Runs a graph one node after another, with LibTorch's operators. It defines what a graph means: a
// pass or a back end is right if it gives the interpreter's results.

#include <c10/util/FunctionRef.h>

#include <span>

#include "firesteel/graph/bindings.h"

namespace firesteel::detail::graph {

/// The node's arguments, with each operand as `tensor_of` gives it and each number input from
/// `numbers`.
torch::jit::Stack arguments_of(const Node& node,
                               c10::function_ref<at::Tensor(const Operand&)> tensor_of,
                               std::span<const double> numbers);

/// Calls the node's operator on `stack`, with the settings that were traced and without autograd,
/// and leaves the results there. Throws if a new result does not have the type that was traced.
FIRESTEEL_API void call_operator(const Graph& graph, const Node& node, torch::jit::Stack& stack);

using NodeCaller = c10::function_ref<void(const Graph&, const Node&, torch::jit::Stack&)>;

/// Runs `graph`, and returns its outputs. `storages` has one storage for each input, as
/// `Bindings::with` gives them, and `numbers` one value for each number input.
FIRESTEEL_API std::vector<at::Tensor> interpret(const Graph& graph,
                                                std::span<const c10::Storage> storages,
                                                std::span<const double> numbers,
                                                const at::Generator& generator,
                                                NodeCaller call = call_operator);

}  // namespace firesteel::detail::graph
