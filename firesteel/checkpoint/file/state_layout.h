#pragma once

// Finds the parts of a saved state, which docs/checkpoint-format.md describes.

#include "firesteel/core/value.h"
#include "firesteel/formats/state_codec.h"

namespace firesteel::detail {

/// The object called `name`, in `state` itself or among what an engine in it tracks, or null.
const Dict* find_saved_object(const Dict& state, std::string_view name);

/// A module's state without its transient buffers, for a file of weights. Any other state is
/// returned as it is.
Dict without_transient(const Dict& state);

/// A module's parameters and buffers in one Dict. Any other state is returned as it is.
Dict flatten_module_state(const Dict& state);

}  // namespace firesteel::detail
