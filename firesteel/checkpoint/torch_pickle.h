#pragma once

// Gives the pickle of a torch.save file its meaning: containers, numbers, strings and tensors.

#include <ATen/core/Tensor.h>

#include <functional>

#include "firesteel/checkpoint/pickle.h"
#include "firesteel/core/value.h"

namespace firesteel::detail {

/// Returns the contiguous tensor that stands for a storage, after checking that the file has room
/// for it. It is asked once for each key.
using StorageMaker =
    std::function<at::Tensor(const std::string& key, at::ScalarType type, int64_t elements)>;

/// Refuses any object but those above, and names it.
Value interpret_torch_pickle(const Pickle& pickle, const StorageMaker& make_storage);

}  // namespace firesteel::detail
