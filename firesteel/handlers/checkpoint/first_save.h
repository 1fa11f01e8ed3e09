#pragma once

// What a handler's first checkpoint will hold, so that the memory for it can be ready by then.

#include <functional>
#include <vector>

#include "firesteel/checkpoint/saved_objects.h"

namespace firesteel::detail {

/// For each tensor that the modules, optimizers and tensors among `objects` will save, one of the
/// same type and shape.
std::vector<at::Tensor> expected_tensors(const SavedObjects& objects);

/// Defers `action` after the engine's next iteration, and after its next optimizer step, since
/// gradients and an optimizer's state exist only from then on.
void once_state_has_grown(EngineBase& engine, const std::string& name,
                          const std::function<void(EngineBase&)>& action);

}  // namespace firesteel::detail
