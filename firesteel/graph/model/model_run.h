#pragma once

// Runs a model's graph through LibTorch's dispatcher, so that autograd, autocast, the devices and
// the tracer all see what they would see of a model in C++.

#include <functional>
#include <memory>
#include <span>

#include "firesteel/graph/model/segments.h"

namespace firesteel::detail::graph {

using ModelValues = std::vector<c10::IValue>;
using TensorFunction = std::function<std::vector<at::Tensor>(const std::vector<at::Tensor>&)>;

/// One forward pass. A segment keeps a copy until the backward pass.
struct ModelRun {
  std::shared_ptr<const ModelGraph> graph;
  c10::Device device = c10::kCPU;
  std::vector<bool> is_training;  ///< For each layer.
  /// Whether to differentiate the forward pass of an `autograd.Function`, and not refuse it.
  bool differentiates_functions = false;
  /// May be null. Each is run through `checkpoint`.
  std::shared_ptr<const ModelSegments> segments;
  std::vector<at::Tensor> (*checkpoint)(TensorFunction, const std::vector<at::Tensor>&) = nullptr;
  /// May be empty. It sees the slots after each node.
  std::function<void(const ModelNode&, const ModelValues&)> observer;

  /// Returns the body's outputs. What a node throws is rethrown with its place in Python.
  ModelValues run(const ModelBody& body, ModelValues inputs) const;

 private:
  void run_nodes(std::span<const ModelNode> nodes, ModelValues& slots) const;
  void run_node(const ModelNode& node, ModelValues& stack) const;
  void run_segment(std::span<const ModelNode> nodes, const ModelSegment& segment,
                   ModelValues& slots) const;
  c10::IValue value_of(const ModelArgument& argument, const ModelValues& slots) const;
};

}  // namespace firesteel::detail::graph
