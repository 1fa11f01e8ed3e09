#include "firesteel/train/capture/undo.h"

#include <ATen/core/grad_mode.h>

#include <algorithm>

#include "firesteel/core/tensors/generator_state.h"

namespace firesteel::detail::capture {

void Undo::save(const at::Tensor& tensor) {
  const at::NoGradGuard no_grad;
  tensors_.emplace_back(tensor, tensor.clone());
}

void Undo::save(const at::Generator& generator) {
  if (std::ranges::none_of(generators_,
                           [&](const auto& item) { return item.first == generator; })) {
    generators_.emplace_back(generator, generator_state(generator));
  }
}

// Backwards, so that the earliest copy of a tensor wins.
void Undo::restore() const {
  const at::NoGradGuard no_grad;
  for (size_t i = tensors_.size(); i-- > 0;) tensors_[i].first.copy_(tensors_[i].second);
  for (const auto& [generator, state] : generators_) set_generator_state(generator, state);
}

Effects Undo::effects() const {
  Effects effects;
  for (const auto& item : tensors_) effects.changed.push_back(item.first);
  for (const auto& item : generators_) effects.generators.push_back(item.first);
  return effects;
}

}  // namespace firesteel::detail::capture
