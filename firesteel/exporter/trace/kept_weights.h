#pragma once

#include "firesteel/exporter/trace/model_tracer.h"
#include "firesteel/graph/undo.h"

namespace firesteel::detail::exporting {

/// Gives a model's tensors their memory and their values back when it ends.
class KeptWeights {
 public:
  explicit KeptWeights(const std::vector<NamedWeight>& weights);
  ~KeptWeights();
  KeptWeights(const KeptWeights&) = delete;
  KeptWeights& operator=(const KeptWeights&) = delete;

  /// Call this before a write.
  void save(const at::Tensor& tensor);
  /// Refuses if the model has given a weight other memory, which no operator shows.
  void require_same_memory() const;

 private:
  bool has_moved(size_t weight) const;

  const std::vector<NamedWeight>& weights_;
  std::vector<at::Tensor> views_;             // One for each weight, as it was.
  std::vector<at::Tensor> outside_autograd_;  // Until a write, perhaps.
  graph::Undo undo_;
};

}  // namespace firesteel::detail::exporting
