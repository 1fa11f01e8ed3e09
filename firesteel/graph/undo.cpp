#include "firesteel/graph/undo.h"

#include <ATen/core/grad_mode.h>

#include <algorithm>

#include "firesteel/core/tensors/generator_state.h"

namespace firesteel::detail::graph {

Undo::Undo(const Effects& effects) {
  for (const at::Tensor& tensor : effects.changed) save(tensor);
  for (const at::Generator& generator : effects.generators) save(generator);
}

void Undo::save(const at::Tensor& tensor) {
  const at::NoGradGuard no_grad;
  values_.push_back(tensor.clone());
  effects_.changed.push_back(tensor);
}

void Undo::save(const at::Generator& generator) {
  if (std::ranges::count(effects_.generators, generator) > 0) return;
  states_.push_back(generator_state(generator));
  effects_.generators.push_back(generator);
}

// Backwards, so that the earliest copy of a tensor wins.
void Undo::restore() const {
  const at::NoGradGuard no_grad;
  for (size_t i = values_.size(); i-- > 0;) effects_.changed[i].copy_(values_[i]);
  for (size_t i = 0; i < states_.size(); ++i)
    set_generator_state(effects_.generators[i], states_[i]);
}

}  // namespace firesteel::detail::graph
