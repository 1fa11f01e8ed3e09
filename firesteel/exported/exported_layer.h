#pragma once

#include <torch/nn/module.h>

#include "firesteel/checkpoint/modules/transient_buffers.h"

namespace firesteel::detail {

/// A module of an exported model. It holds weights and a mode, and the model's graph does its work.
class FIRESTEEL_API ExportedLayer : public torch::nn::Module, public TransientBuffers {
 public:
  /// `type` is its class in Python, such as "torch.nn.modules.linear.Linear", and becomes `name()`.
  explicit ExportedLayer(std::string type) : Module(std::move(type)) {}
};

}  // namespace firesteel::detail
