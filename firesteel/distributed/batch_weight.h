#pragma once

#include "firesteel/core/api.h"

namespace firesteel::distributed {

/// What the batch that this thread trains on weighs among those of all ranks: its samples if it is
/// a loader's share, 1 for other data, and 0 if it only stands in for a batch that this rank lacks.
FIRESTEEL_API double batch_weight();

}  // namespace firesteel::distributed
