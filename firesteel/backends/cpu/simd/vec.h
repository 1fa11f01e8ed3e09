#pragma once

// A vector of floats as wide as the instruction set that this folder is being compiled for. The
// folder uses no template of the standard library: the linker could keep that copy for everyone.

#include <immintrin.h>

#include <cstdint>

#ifdef __AVX512F__
#define FIRESTEEL_SIMD firesteel::detail::cpu::avx512
#else
#define FIRESTEEL_SIMD firesteel::detail::cpu::avx2
#endif

// For what must stay in registers.
#define FIRESTEEL_INLINE __attribute__((always_inline))

namespace FIRESTEEL_SIMD {

#ifdef __AVX512F__
inline constexpr int64_t kLanes = 16;
#else
inline constexpr int64_t kLanes = 8;
#endif

using Vec = float __attribute__((vector_size(4 * kLanes)));
using Ints = int32_t __attribute__((vector_size(4 * kLanes)));

inline constexpr float kInfinity = __builtin_inff();

inline int64_t min(int64_t a, int64_t b) { return a < b ? a : b; }
inline int64_t max(int64_t a, int64_t b) { return a < b ? b : a; }
inline int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
inline int64_t whole_vectors(int64_t size) { return ceil_div(size, kLanes) * kLanes; }

#ifdef __AVX512F__

inline Vec broadcast(float x) { return _mm512_set1_ps(x); }
inline Vec load(const float* from) { return _mm512_loadu_ps(from); }
inline void store(float* to, Vec x) { _mm512_storeu_ps(to, x); }
inline Vec sqrt(Vec x) { return _mm512_maskz_sqrt_ps(0xFFFF, x); }

using Mask = __mmask16;
inline Mask first_lanes(int64_t count) { return (1U << count) - 1; }
inline Vec load(const float* from, Mask mask) { return _mm512_maskz_loadu_ps(mask, from); }
inline void store(float* to, Vec x, Mask mask) { _mm512_mask_storeu_ps(to, mask, x); }
inline Vec select(Mask mask, Vec x, Vec other) { return _mm512_mask_blend_ps(mask, other, x); }

inline Vec zip_low(Vec a, Vec b) {
  return __builtin_shufflevector(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
}
inline Vec zip_high(Vec a, Vec b) {
  return __builtin_shufflevector(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15,
                                 31);
}

#else

inline Vec broadcast(float x) { return _mm256_set1_ps(x); }
inline Vec load(const float* from) { return _mm256_loadu_ps(from); }
inline void store(float* to, Vec x) { _mm256_storeu_ps(to, x); }
inline Vec sqrt(Vec x) { return _mm256_sqrt_ps(x); }

using Mask = Ints;
inline Mask first_lanes(int64_t count) {
  return Ints{0, 1, 2, 3, 4, 5, 6, 7} < static_cast<int32_t>(count);
}
inline Vec load(const float* from, Mask mask) {
  return _mm256_maskload_ps(from, __builtin_bit_cast(__m256i, mask));
}
inline void store(float* to, Vec x, Mask mask) {
  _mm256_maskstore_ps(to, __builtin_bit_cast(__m256i, mask), x);
}
inline Vec select(Mask mask, Vec x, Vec other) { return mask ? x : other; }

inline Vec zip_low(Vec a, Vec b) { return __builtin_shufflevector(a, b, 0, 8, 1, 9, 2, 10, 3, 11); }
inline Vec zip_high(Vec a, Vec b) {
  return __builtin_shufflevector(a, b, 4, 12, 5, 13, 6, 14, 7, 15);
}

#endif

FIRESTEEL_INLINE inline Vec gather(const float* from, const Ints& places) {
  Vec x{};
#pragma GCC unroll 16
  for (int lane = 0; lane < kLanes; ++lane) x[lane] = from[places[lane]];
  return x;
}

/// A place in a row: `at.load(row)` is the vector there.
struct Whole {
  int64_t index;

  Vec load(const float* row) const { return FIRESTEEL_SIMD::load(row + index); }
  void store(float* row, Vec x) const { FIRESTEEL_SIMD::store(row + index, x); }
  static Vec inside(Vec x, float /*outside*/ = 0) { return x; }
  static int64_t size() { return kLanes; }
};

/// The same for the end of a row. The lanes beyond it load as 0.
struct Partial {
  int64_t index;
  int64_t count;
  Mask mask = first_lanes(count);

  Vec load(const float* row) const { return FIRESTEEL_SIMD::load(row + index, mask); }
  void store(float* row, Vec x) const { FIRESTEEL_SIMD::store(row + index, x, mask); }
  Vec inside(Vec x, float outside = 0) const { return select(mask, x, broadcast(outside)); }
  int64_t size() const { return count; }
};

template <class F>
FIRESTEEL_INLINE inline void for_each_vector(int64_t begin, int64_t end, const F& visit) {
  for (; begin + kLanes <= end; begin += kLanes) visit(Whole{begin});
  if (begin < end) visit(Partial{begin, end - begin});
}

template <class F>
FIRESTEEL_INLINE inline void for_each_vector(int64_t size, const F& visit) {
  for_each_vector(0, size, visit);
}

inline void fill(float* row, int64_t size, float value) {
  for_each_vector(size, [&](auto at) { at.store(row, broadcast(value)); });
}

inline void add_to(float* row, const float* from, int64_t size) {
  for_each_vector(size, [&](auto at) { at.store(row, at.load(row) + at.load(from)); });
}

template <class F>
float fold_lanes(Vec x, const F& combine) {
#ifdef __AVX512F__
  const auto eight = combine(__builtin_shufflevector(x, x, 0, 1, 2, 3, 4, 5, 6, 7),
                             __builtin_shufflevector(x, x, 8, 9, 10, 11, 12, 13, 14, 15));
#else
  const Vec eight = x;
#endif
  const auto four = combine(__builtin_shufflevector(eight, eight, 0, 1, 2, 3),
                            __builtin_shufflevector(eight, eight, 4, 5, 6, 7));
  const auto two = combine(four, __builtin_shufflevector(four, four, 2, 3, 0, 1));
  return combine(two[0], two[1]);
}

inline float sum_of_lanes(Vec x) {
  return fold_lanes(x, [](auto a, auto b) { return a + b; });
}

/// The sum of `term(at)` over a row.
template <class F>
FIRESTEEL_INLINE inline float sum_over(int64_t size, const F& term) {
  Vec sum{};
  for_each_vector(size, [&](auto at) { sum += at.inside(term(at)); });
  return sum_of_lanes(sum);
}

/// It passes over NaN, which the caller meets again when it subtracts this.
inline float largest_of(const float* row, int64_t size) {
  const auto larger = [](auto a, auto b) { return a > b ? a : b; };
  Vec largest = broadcast(-kInfinity);
  for_each_vector(size,
                  [&](auto at) { largest = larger(at.inside(at.load(row), -kInfinity), largest); });
  return fold_lanes(largest, larger);
}

// Both keep NaN, as LibTorch's do.
inline Vec relu(Vec x) { return x < 0 ? Vec{} : x; }
inline Vec gated(Vec x, Vec gate) { return gate <= 0 ? Vec{} : x; }

/// For x below 88. What would be subnormal is 0.
inline Vec exp(Vec x) {
  // x = n ln 2 + r. Adding this leaves n + 127, the exponent of 2^n, in the lowest bits.
  constexpr float kRounder = 0x1.8p23F + 127;
  const Vec shifted = x * 1.442695041F + kRounder;
  const Vec n = shifted - kRounder;
  const Vec r = x - n * 0x1.62ep-1F - n * 0x1.0bfbe8p-15F;
  Vec series = r * (1.F / 5040) + 1.F / 720;
  series = series * r + 1.F / 120;
  series = series * r + 1.F / 24;
  series = series * r + 1.F / 6;
  series = series * r + 0.5F;
  series = series * r + 1;
  series = series * r + 1;
  const Vec power = __builtin_bit_cast(Vec, __builtin_bit_cast(Ints, shifted) << 23);
  return x < -87.3F ? Vec{} : series * power;
}

}  // namespace FIRESTEEL_SIMD
