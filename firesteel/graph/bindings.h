#pragma once

#include <ATen/core/Generator.h>

#include "firesteel/graph/graph.h"

namespace firesteel::detail::graph {

/// A tensor through which the traced function reached an input, and how it was then.
struct Witness {
  c10::weak_intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl> tensor;
  size_t input;
  TensorType type;
};

/// The memory that a traced graph's inputs stand for. A Graph itself holds none.
struct FIRESTEEL_API Bindings {
  /// One for each input. It is null for a user's input.
  std::vector<c10::Storage> storages;
  std::vector<Witness> witnesses;
  /// The generator from which the nodes with a `draw` take their numbers.
  at::Generator generator;

  /// False if a tensor that the function read has since been destroyed, moved to other memory,
  /// reshaped, frozen or thawed. The function must then be traced again.
  bool are_current(const Graph& graph) const;
  /// `storages`, with those of the user's `inputs` filled in. They are dense, and have the sizes
  /// and the strides that were traced.
  std::vector<c10::Storage> with(at::TensorList inputs) const;
};

}  // namespace firesteel::detail::graph
