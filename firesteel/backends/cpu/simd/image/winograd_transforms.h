#pragma once

// Winograd's F(m, 3) gets m outputs of a window of 3 from m + 2 products, in the place of 3 m:
//
//     outputs = to_outputs(from_inputs(inputs) * from_taps(taps))
//
// Applied to the columns and then the rows of a tile, it serves windows of 3x3. The gradient of the
// taps takes the transposed maps: to_taps(from_inputs(inputs) * from_outputs(their gradient)).

#include "firesteel/backends/cpu/simd/vec.h"

namespace FIRESTEEL_SIMD {

template <int kTile>
struct Winograd;

/// It evaluates at 0, 1, -1 and infinity.
template <>
struct Winograd<2> {
  FIRESTEEL_INLINE static void from_inputs(const Vec* d, Vec* r) {
    r[0] = d[0] - d[2];
    r[1] = d[2] + d[1];
    r[2] = d[2] - d[1];
    r[3] = d[3] - d[1];
  }
  FIRESTEEL_INLINE static void from_taps(const Vec* g, Vec* r) {
    const Vec even = (g[0] + g[2]) * 0.5F;
    r[0] = g[0];
    r[1] = even + g[1] * 0.5F;
    r[2] = even - g[1] * 0.5F;
    r[3] = g[2];
  }
  FIRESTEEL_INLINE static void to_outputs(const Vec* m, Vec* y) {
    y[0] = m[0] + (m[1] + m[2]);
    y[1] = m[3] + (m[1] - m[2]);
  }
  FIRESTEEL_INLINE static void from_outputs(const Vec* y, Vec* r) {
    r[0] = y[0];
    r[1] = y[0] + y[1];
    r[2] = y[0] - y[1];
    r[3] = y[1];
  }
  FIRESTEEL_INLINE static void to_taps(const Vec* m, Vec* g) {
    const Vec even = (m[1] + m[2]) * 0.5F;
    g[0] = m[0] + even;
    g[1] = (m[1] - m[2]) * 0.5F;
    g[2] = m[3] + even;
  }
};

/// It evaluates at 0, a, -a, b, -b and infinity. These round less than the usual 1 and 2.
template <>
struct Winograd<4> {
  static constexpr float kA = 0.625F;
  static constexpr float kB = 1.5F;
  static constexpr float kAA = kA * kA;
  static constexpr float kBB = kB * kB;
  // One over the product of a point's distances from the others.
  static constexpr float kScale0 = 1 / (kAA * kBB);
  static constexpr float kScaleA = 1 / (2 * kAA * (kAA - kBB));
  static constexpr float kScaleB = 1 / (2 * kBB * (kBB - kAA));

  FIRESTEEL_INLINE static void from_inputs(const Vec* d, Vec* r) {
    const Vec even_a = d[4] - d[2] * kBB;
    const Vec odd_a = d[3] - d[1] * kBB;
    const Vec even_b = d[4] - d[2] * kAA;
    const Vec odd_b = d[3] - d[1] * kAA;
    r[0] = even_a - (d[2] - d[0] * kBB) * kAA;
    r[1] = even_a + odd_a * kA;
    r[2] = even_a - odd_a * kA;
    r[3] = even_b + odd_b * kB;
    r[4] = even_b - odd_b * kB;
    r[5] = (d[5] - d[3] * kBB) - odd_a * kAA;
  }
  FIRESTEEL_INLINE static void from_taps(const Vec* g, Vec* r) {
    const Vec even_a = (g[0] + g[2] * kAA) * kScaleA;
    const Vec even_b = (g[0] + g[2] * kBB) * kScaleB;
    r[0] = g[0] * kScale0;
    r[1] = even_a + g[1] * (kA * kScaleA);
    r[2] = even_a - g[1] * (kA * kScaleA);
    r[3] = even_b + g[1] * (kB * kScaleB);
    r[4] = even_b - g[1] * (kB * kScaleB);
    r[5] = g[2];
  }
  FIRESTEEL_INLINE static void to_outputs(const Vec* m, Vec* y) {
    const Vec even_a = m[1] + m[2];
    const Vec odd_a = (m[1] - m[2]) * kA;
    const Vec even_b = m[3] + m[4];
    const Vec odd_b = (m[3] - m[4]) * kB;
    y[0] = m[0] + even_a + even_b;
    y[1] = odd_a + odd_b;
    y[2] = multiply_add(even_a, broadcast(kAA), even_b * kBB);
    y[3] = (m[5] + odd_a * kAA) + odd_b * kBB;
  }
  FIRESTEEL_INLINE static void from_outputs(const Vec* y, Vec* r) {
    const Vec even_a = y[0] + y[2] * kAA;
    const Vec odd_a = y[1] + y[3] * kAA;
    const Vec even_b = y[0] + y[2] * kBB;
    const Vec odd_b = y[1] + y[3] * kBB;
    r[0] = y[0];
    r[1] = even_a + odd_a * kA;
    r[2] = even_a - odd_a * kA;
    r[3] = even_b + odd_b * kB;
    r[4] = even_b - odd_b * kB;
    r[5] = y[3];
  }
  FIRESTEEL_INLINE static void to_taps(const Vec* m, Vec* g) {
    const Vec even_a = (m[1] + m[2]) * kScaleA;
    const Vec even_b = (m[3] + m[4]) * kScaleB;
    g[0] = m[0] * kScale0 + (even_a + even_b);
    g[1] = multiply_add(m[1] - m[2], broadcast(kA * kScaleA), (m[3] - m[4]) * (kB * kScaleB));
    g[2] = (m[5] + even_a * kAA) + even_b * kBB;
  }
};

/// Maps a square of vectors `kFrom` wide to one `kTo` wide, and calls `put(y, x, vector)` for each.
template <int kFrom, int kTo, void (*kMap)(const Vec*, Vec*), class Put>
FIRESTEEL_INLINE inline void map_square(const float* from, int64_t line, int64_t pixel,
                                        const Put& put) {
  Vec halfway[kTo][kFrom];
  Vec mapped[kTo];
#pragma GCC unroll 6
  for (int x = 0; x < kFrom; ++x, from += pixel) {
    Vec column[kFrom];
#pragma GCC unroll 6
    for (int y = 0; y < kFrom; ++y) column[y] = load(from + y * line);
    kMap(column, mapped);
#pragma GCC unroll 6
    for (int y = 0; y < kTo; ++y) halfway[y][x] = mapped[y];
  }
#pragma GCC unroll 6
  for (int y = 0; y < kTo; ++y) {
    kMap(halfway[y], mapped);
#pragma GCC unroll 6
    for (int x = 0; x < kTo; ++x) put(y, x, mapped[x]);
  }
}

/// Maps `count` channels of a square, in whole vectors, to matrices that lie `matrix` apart.
template <int kFrom, int kTo, void (*kMap)(const Vec*, Vec*)>
__attribute__((noinline)) void map_to_matrices(const float* from, int64_t line, int64_t pixel,
                                               int64_t count, float* to, int64_t matrix) {
  for (int64_t i = 0; i < count; i += kLanes) {
    float* next = to + i;
    map_square<kFrom, kTo, kMap>(from + i, line, pixel, [&](int, int, Vec x) FIRESTEEL_INLINE {
      store(next, x);
      next += matrix;
    });
  }
}

}  // namespace FIRESTEEL_SIMD
