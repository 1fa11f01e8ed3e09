#pragma once

// Gives the pickle of a torch.save file its meaning: containers, numbers, strings and tensors.

#include "firesteel/core/value.h"
#include "firesteel/formats/torch/torch_tensors.h"

namespace firesteel::detail {

/// What the pickle holds, as docs/pretrained.md describes it. An object of any class is passed over
/// if it holds no tensor, and otherwise becomes a Dict of its parts.
Dict interpret_torch_pickle(const Pickle& pickle, const TorchStorages& storages);

}  // namespace firesteel::detail
