#pragma once

// A state as JSON with references to tensors, as docs/checkpoint-format.md describes it.
// Checkpoints hold it, and so do the messages between ranks.

#include "firesteel/core/value.h"

namespace firesteel::detail {

enum class StateUse : uint8_t {
  file,    ///< Tied tensors are stored once, and the number of values has a limit.
  message  ///< Each tensor is stored on its own, and there may be any number of values.
};

struct EncodedState {
  std::string json;
  Dict tensors;  ///< Named by their place in the state.
};

EncodedState encode_state(const Dict& state, StateUse use = StateUse::file);
Dict decode_state(std::string_view json, const Dict& tensors, StateUse use = StateUse::file);

/// Whether `state` is that of an "engine", a "module", an "optimizer" or a "tensor".
bool is_state_of(std::string_view kind, const Dict& state);

}  // namespace firesteel::detail
