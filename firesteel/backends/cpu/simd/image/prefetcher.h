#pragma once

#include "firesteel/backends/cpu/simd/image/window.h"

namespace FIRESTEEL_SIMD {

/// Asks for the memory of the next block, a little at a time, while a kernel computes this one.
/// Otherwise the two would take turns to wait, since images seldom stay in the cache.
class BlockFetcher {
 public:
  /// For each of several images, runs of neighbouring floats.
  struct Region {
    const float* data;
    int64_t images;
    int64_t image_stride;
    int64_t runs;
    int64_t run_stride;
    int64_t run_size;
  };

  /// Spreads the two regions over so many multiply-adds of vectors.
  BlockFetcher(Region first, Region second, int64_t products)
      : region_(first),
        next_(second),
        pace_((lines_of(first) + lines_of(second)) * kScale / max(1, products) + 1) {
    if (lines_of(first) == 0) region_.images = 0;
    if (lines_of(second) == 0) next_.images = 0;
  }

  /// Call it before so many of them.
  void fetch(int64_t products) {
    for (int64_t lines = min(kMostLines, ceil_div(products * pace_, kScale)); lines > 0;) {
      if (region_.images == 0) {
        if (next_.images == 0) return;
        region_ = next_;
        next_.images = 0;
      }
      const float* const run = region_.data + run_ * region_.run_stride;
      const int64_t end = min(region_.run_size, offset_ + lines * kLine);
      for (; offset_ < end; offset_ += kLine, --lines) __builtin_prefetch(run + offset_, 0, 2);
      if (offset_ < region_.run_size) return;
      offset_ = 0;
      if (++run_ < region_.runs) continue;
      run_ = 0;
      region_.data += region_.image_stride;
      --region_.images;
    }
  }

 private:
  static constexpr int64_t kLine = 16;
  static constexpr int64_t kMostLines = 64;
  static constexpr int64_t kScale = 4096;

  static int64_t lines_of(const Region& region) {
    return region.images * region.runs * ceil_div(region.run_size, kLine);
  }

  Region region_;
  Region next_;
  int64_t pace_;  ///< The lines for kScale multiply-adds.
  int64_t run_ = 0;
  int64_t offset_ = 0;
};

}  // namespace FIRESTEEL_SIMD
