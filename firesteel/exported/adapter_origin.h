#pragma once

// What `save_adapter` must know of a model as its file had it, since training and averaging change
// both the weights and which of them need a gradient.

#include <c10/core/ScalarType.h>

#include <map>
#include <memory>
#include <string>

#include "firesteel/core/value.h"

namespace firesteel::detail {

struct AdapterOrigin {
  struct Weight {
    std::string content;  ///< Its `content_key`.
    c10::ScalarType type;
    bool trains;
  };

  std::map<std::string, Weight> weights;
  /// The `lora_B` of a layer whose base weight PEFT has changed to make up for it, or empty.
  std::string rewritten;
};

/// For a model's parameters and buffers by name, on the CPU. Null if there is no LoRA among them.
std::shared_ptr<const AdapterOrigin> adapter_origin_of(const Dict& tensors);

}  // namespace firesteel::detail
