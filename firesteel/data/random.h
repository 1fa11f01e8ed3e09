#pragma once

#include <ATen/core/Generator.h>

#include <cstdint>
#include <initializer_list>
#include <vector>

#include "firesteel/core/api.h"

namespace firesteel {

/// A small random generator (SplitMix64) that costs nothing to make, so that each sample can have
/// its own. Its sequence is the same under every compiler and LibTorch.
class FIRESTEEL_API Random {
 public:
  /// Each list of `keys` gives another stream of the same seed.
  explicit Random(uint64_t seed, std::initializer_list<int64_t> keys = {});

  uint64_t bits();
  /// Uniform in [0, bound).
  int64_t below(int64_t bound);
  /// Uniform in [low, high).
  double uniform(double low = 0, double high = 1);
  bool chance(double probability) { return uniform() < probability; }
  /// 0 to `size` - 1 in random order.
  std::vector<int64_t> permutation(int64_t size);
  /// A CPU generator seeded from this one, as in `torch::randn({3}, random.generator())`.
  at::Generator generator();

 private:
  uint64_t state_;
};

namespace detail {

/// A seed from LibTorch's default generator, so that `manual_seed` decides it.
FIRESTEEL_API uint64_t draw_seed();

}  // namespace detail
}  // namespace firesteel
