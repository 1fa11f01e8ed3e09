#pragma once

#include <optional>
#include <string>

#include "firesteel/core/value.h"

namespace firesteel::detail {

/// `state` with its tensors copied to the host, so that training may go on. Ties are kept.
Dict host_snapshot(const Dict& state);

/// The place of a value that no run recovers from, if `state` has one: a NaN in a module, an
/// optimizer or a saved tensor, an infinite parameter, or such a gradient in an open window that no
/// scaler will skip.
std::optional<std::string> find_diverged(const Dict& state);

}  // namespace firesteel::detail
