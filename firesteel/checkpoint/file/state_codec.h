#pragma once

// A checkpoint's state as JSON with references to tensors, as docs/checkpoint-format.md describes
// it.

#include "firesteel/core/value.h"

namespace firesteel::detail {

struct EncodedState {
  std::string json;
  Dict tensors;  ///< Named by their place in the state. Tied ones appear once.
};

EncodedState encode_state(const Dict& state);
Dict decode_state(std::string_view json, const Dict& tensors);

}  // namespace firesteel::detail
