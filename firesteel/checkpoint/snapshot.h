#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <string>
#include <vector>

#include "firesteel/core/value.h"

namespace firesteel::detail {

/// `state` with its tensors copied to the host, so that training may go on. Ties are kept.
Dict host_snapshot(const Dict& state);

/// The same, in the memory of the last snapshot where nobody uses that any more: faulting in new
/// pages takes several times as long as the copy. `memory` starts empty, and holds it in between.
Dict host_snapshot(const Dict& state, std::vector<at::Tensor>& memory);

/// The place of a value that no run recovers from, if `state` has one: a NaN in a module, an
/// optimizer or a saved tensor, an infinite parameter, or such a gradient in an open window that no
/// scaler will skip.
std::optional<std::string> find_diverged(const Dict& state);

}  // namespace firesteel::detail
