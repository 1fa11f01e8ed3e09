#include "firesteel/exporter/trace/kept_weights.h"

#include "firesteel/core/refusal.h"
#include "firesteel/graph/operators.h"

namespace firesteel::detail::exporting {

KeptWeights::KeptWeights(const std::vector<NamedWeight>& weights) : weights_(weights) {
  for (const NamedWeight& weight : weights) views_.push_back(weight.tensor.variable_data());
}

KeptWeights::~KeptWeights() {
  for (size_t i = 0; i < weights_.size(); ++i) {
    if (has_moved(i)) weights_[i].tensor.set_data(views_[i]);
  }
  for (const at::Tensor& tensor : outside_autograd_) {
    if (tensor.requires_grad()) tensor.detach_();
  }
  undo_.restore();
}

// The twin has no place in autograd, and keeps its shape whatever becomes of the tensor.
void KeptWeights::save(const at::Tensor& tensor) {
  undo_.save(tensor.variable_data());
  const at::Tensor& whole =
      tensor.is_view() ? static_cast<const at::Tensor&>(tensor._base()) : tensor;
  if (!whole.requires_grad()) outside_autograd_.push_back(whole);
}

bool KeptWeights::has_moved(size_t weight) const {
  const at::Tensor& tensor = weights_[weight].tensor;
  return !tensor.is_alias_of(views_[weight]) || !graph::is_same_view(tensor, views_[weight]);
}

void KeptWeights::require_same_memory() const {
  for (size_t i = 0; i < weights_.size(); ++i) {
    if (!has_moved(i)) continue;
    refuse("the model gives ", in_quotes(weights_[i].name), " other memory or another shape, as ",
           "set_data does, and a graph cannot follow that; write to it with copy_");
  }
}

}  // namespace firesteel::detail::exporting
