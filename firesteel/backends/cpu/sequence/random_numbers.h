#pragma once

// Random numbers from vector kernels. They are the very numbers that LibTorch would draw, and leave
// the generator in the same state.

#include <ATen/core/Tensor.h>

namespace firesteel::detail::cpu {

/// Whether there are kernels, and this build of LibTorch draws its masks as they do.
bool can_draw_masks();

/// A bit for each element that `bernoulli_` would set, and 8 more bytes.
at::Tensor draw_mask_bits(int64_t size, double probability);

}  // namespace firesteel::detail::cpu
