#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "firesteel/data/random.h"

namespace firesteel {

/// Chooses the samples of each pass and their order.
struct Sampler {
  /// Saved with a loader, which refuses to resume under another name.
  std::string name;
  /// The indices of one pass over `size` samples. It takes all its randomness from `random`.
  std::function<std::vector<int64_t>(int64_t size, Random& random)> draw;
  /// How many indices `draw` returns. By default, `size`.
  std::optional<int64_t> count;
  /// Set it if `draw` returns only this rank's samples, so that a loader does not split its batches
  /// among the ranks again.
  bool is_one_share = false;
  /// Optional, for more than 2^24 samples: in place of `draw`, gives a function from a place in the
  /// pass to its index, so that the order needs no memory. Workers call that at the same time.
  std::function<std::function<int64_t(int64_t place)>(int64_t size, Random& random)> draw_lazily{};
};

struct SamplerOptions {
  /// The samples of a pass. By default, as many as the data has.
  std::optional<int64_t> count;
  bool replacement = false;
};

FIRESTEEL_API Sampler sequential_sampler();
FIRESTEEL_API Sampler random_sampler(const SamplerOptions& options = {});
/// Draws each sample in proportion to its weight, with replacement unless `options` are given.
FIRESTEEL_API Sampler weighted_sampler(const at::Tensor& weights,
                                       const SamplerOptions& options = {.replacement = true});

}  // namespace firesteel
