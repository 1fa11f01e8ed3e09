#include "firesteel/backends/cpu/simd/simd.h"

namespace FIRESTEEL_SIMD {

void adam(const AdamUpdate& update) {
  int64_t size = 0;
  for (int64_t i = 0; i < update.count; ++i) size += update.parameters[i].size;
  const int shares = shares_for_pass(size, 12);
  for_each_share(shares, [&](int share) {
    const auto beta2 = static_cast<float>(update.beta2);
    const auto rest1 = static_cast<float>(1 - update.beta1);
    const auto rest2 = static_cast<float>(1 - update.beta2);
    const float epsilon = update.epsilon;
    const float shrink = update.shrink;
    const float penalty = update.penalty;
    // A thread takes the same part of each parameter as it does in a matrix product.
    for (int64_t i = 0; i < update.count; ++i) {
      const AdamParameter p = update.parameters[i];
      const auto [begin, end] = part_of(p.size, share, shares, kLanes);
      for_each_vector(begin, end, [&](auto at) FIRESTEEL_INLINE {
        const Vec values = at.load(p.values);
        Vec gradient = at.load(p.gradient);
        if (penalty != 0) gradient += penalty * values;
        const Vec mean = at.load(p.mean) + rest1 * (gradient - at.load(p.mean));
        const Vec square =
            multiply_add(broadcast(beta2), at.load(p.square), rest2 * gradient * gradient);
        at.store(p.mean, mean);
        at.store(p.square, square);
        at.store(p.values, values * shrink - p.step_size * mean /
                                                 (sqrt(square) * p.inverse_correction + epsilon));
      });
    }
  });
}

}  // namespace FIRESTEEL_SIMD
