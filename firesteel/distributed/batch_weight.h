#pragma once

#include "firesteel/core/api.h"

namespace firesteel {
namespace distributed {

/// What this rank's current batch weighs among those of all ranks: its samples if it is a loader's
/// share, 1 for other data, and 0 if it only stands in for a batch that this rank lacks.
FIRESTEEL_API double batch_weight();

}  // namespace distributed

namespace detail {

/// Returns the earlier weight. It is the process's, so that autograd's threads see it.
FIRESTEEL_API double exchange_batch_weight(double weight);

}  // namespace detail
}  // namespace firesteel
