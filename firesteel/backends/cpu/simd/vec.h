#pragma once

// A vector of floats, and the operations that the kernels are written in. Highway turns them into
// the instruction set that this folder is being compiled for. Use only what Highway 1.0 has, and no
// template of the standard library: the linker could keep that copy for every instruction set.

// The kernels keep vectors in arrays and structs, which needs a size that the compiler knows.
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)

#include <hwy/highway.h>

#include <cstdint>

// ../CMakeLists.txt sets these two. The defaults are for code that includes this from elsewhere.
#ifndef FIRESTEEL_LANES
#define FIRESTEEL_LANES 4
#define FIRESTEEL_INSTRUCTION_SET baseline
#endif

#define FIRESTEEL_SIMD firesteel::detail::cpu::FIRESTEEL_INSTRUCTION_SET

// For what must stay in registers.
#define FIRESTEEL_INLINE __attribute__((always_inline))

namespace FIRESTEEL_SIMD {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr int64_t kLanes = FIRESTEEL_LANES;

// Highway's functions take these to know which kind of vector to make.
using FloatTag = hn::FixedTag<float, kLanes>;
using IntTag = hn::FixedTag<int32_t, kLanes>;
inline constexpr FloatTag kFloats;
inline constexpr IntTag kInts;

/// `Vec{}` is not zero on every processor, so write `zeros()`.
using Vec = hn::Vec<FloatTag>;
using Ints = hn::Vec<IntTag>;
/// What a comparison of two vectors gives: true or false for each lane.
using Mask = hn::Mask<FloatTag>;

inline constexpr float kInfinity = __builtin_inff();

inline int64_t min(int64_t a, int64_t b) { return a < b ? a : b; }
inline int64_t max(int64_t a, int64_t b) { return a < b ? b : a; }
inline int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
inline int64_t whole_vectors(int64_t size) { return ceil_div(size, kLanes) * kLanes; }

inline Vec zeros() { return hn::Zero(kFloats); }
inline Vec broadcast(float x) { return hn::Set(kFloats, x); }
inline Vec load(const float* from) { return hn::LoadU(kFloats, from); }
inline void store(float* to, Vec x) { hn::StoreU(x, kFloats, to); }
inline Vec abs(Vec x) { return hn::Abs(x); }
inline Vec sqrt(Vec x) { return hn::Sqrt(x); }
/// `x` in the lanes where the mask is true, and `other` in the rest.
inline Vec select(Mask mask, Vec x, Vec other) { return hn::IfThenElse(mask, x, other); }
inline Vec zero_if(Mask mask, Vec x) {
  // With registers for masks, this form costs nothing: the instruction that makes x applies it.
  if constexpr (sizeof(Mask) < sizeof(Vec)) return hn::IfThenElseZero(hn::Not(mask), x);
  return hn::IfThenZeroElse(mask, x);
}
/// `a * b + c`, rounded once. Compilers fuse these by themselves, so it is needed only where they
/// have a choice, as in a sum of two products.
inline Vec multiply_add(Vec a, Vec b, Vec c) { return hn::MulAdd(a, b, c); }

// In a formula, a number stands for a vector of it.
inline Vec operator+(Vec a, float b) { return a + broadcast(b); }
inline Vec operator+(float a, Vec b) { return broadcast(a) + b; }
inline Vec operator-(Vec a, float b) { return a - broadcast(b); }
inline Vec operator-(float a, Vec b) { return broadcast(a) - b; }
inline Vec operator*(Vec a, float b) { return a * broadcast(b); }
inline Vec operator*(float a, Vec b) { return broadcast(a) * b; }
inline Vec operator/(Vec a, float b) { return a / broadcast(b); }
inline Vec operator/(float a, Vec b) { return broadcast(a) / b; }
inline Mask operator<(Vec a, float b) { return a < broadcast(b); }
inline Mask operator<=(Vec a, float b) { return a <= broadcast(b); }

/// A place in a row: `at.load(row)` is the vector there.
struct Whole {
  int64_t index;

  Vec load(const float* row) const { return FIRESTEEL_SIMD::load(row + index); }
  void store(float* row, Vec x) const { FIRESTEEL_SIMD::store(row + index, x); }
  static Vec inside(Vec x, float /*outside*/ = 0) { return x; }
  static int64_t size() { return kLanes; }
};

// From AVX2 on, a masked load or store leaves the memory of the other lanes alone. Elsewhere
// Highway reads or writes the whole vector.
inline constexpr bool kMasksMemory = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2;

inline Mask first_lanes(int64_t count) {
  if (count < 0 || count > kLanes) __builtin_unreachable();  // It saves Highway's check.
  return hn::FirstN(kFloats, count);
}

/// As `Whole`, for the end of a row. The lanes beyond it load as 0, and their memory is not
/// touched.
struct Partial {
  int64_t index;
  int64_t count;
  Mask mask = first_lanes(count);

  Vec load(const float* row) const {
    if constexpr (kMasksMemory) return hn::MaskedLoad(mask, kFloats, row + index);
    float lanes[kLanes] = {};
    hn::SafeCopyN(count, kFloats, row + index, lanes);
    return FIRESTEEL_SIMD::load(lanes);
  }
  void store(float* row, Vec x) const {
    if constexpr (kMasksMemory) return hn::BlendedStore(x, mask, kFloats, row + index);
    float lanes[kLanes];
    FIRESTEEL_SIMD::store(lanes, x);
    hn::SafeCopyN(count, kFloats, lanes, row + index);
  }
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

/// Each round moves one bit of a lane's number into the vector's.
FIRESTEEL_INLINE inline void transpose_square(Vec (&square)[kLanes]) {
#pragma GCC unroll 4
  for (int64_t round = 1; round < kLanes; round *= 2) {
    Vec next[kLanes];
#pragma GCC unroll 8
    for (int64_t i = 0; i < kLanes / 2; ++i) {
      if constexpr (kLanes == 16) {
        next[i] = hn::ConcatEven(kFloats, square[2 * i + 1], square[2 * i]);
        next[i + kLanes / 2] = hn::ConcatOdd(kFloats, square[2 * i + 1], square[2 * i]);
      } else if (round < 4) {  // These work within each four lanes, which is cheaper.
        const int64_t from = i / 2 * 4 + i % 2;
        next[2 * i] = hn::InterleaveLower(kFloats, square[from], square[from + 2]);
        next[2 * i + 1] = hn::InterleaveUpper(kFloats, square[from], square[from + 2]);
      } else {
        next[i] = hn::ConcatLowerLower(kFloats, square[i + kLanes / 2], square[i]);
        next[i + kLanes / 2] = hn::ConcatUpperUpper(kFloats, square[i + kLanes / 2], square[i]);
      }
    }
#pragma GCC unroll 16
    for (int64_t i = 0; i < kLanes; ++i) square[i] = next[i];
  }
}

/// Combines the two halves of a vector until one lane is left. Highway's own reductions take the
/// lanes in an order that differs between its versions, and so would the rounding.
template <class V, class F>
float fold_lanes(V x, const F& combine) {
  if constexpr (hn::MaxLanes(hn::DFromV<V>()) == 4) {
    const V two = combine(x, hn::Shuffle1032(x));
    return hn::GetLane(combine(two, hn::Shuffle2301(two)));
  } else {
    const hn::Half<hn::DFromV<V>> half;
    return fold_lanes(combine(hn::LowerHalf(half, x), hn::UpperHalf(half, x)), combine);
  }
}

inline float sum_of_lanes(Vec x) {
  return fold_lanes(x, [](auto a, auto b) { return a + b; });
}

/// The sum of `term(at)` over a row.
template <class F>
FIRESTEEL_INLINE inline float sum_over(int64_t size, const F& term) {
  Vec sum = zeros();
  for_each_vector(size, [&](auto at) { sum += at.inside(term(at)); });
  return sum_of_lanes(sum);
}

/// It may pass over NaN, which the caller meets again when it subtracts this.
inline float largest_of(const float* row, int64_t size) {
  const auto larger = [](auto a, auto b) { return hn::Max(a, b); };
  Vec largest = broadcast(-kInfinity);
  for_each_vector(size,
                  [&](auto at) { largest = larger(at.inside(at.load(row), -kInfinity), largest); });
  return fold_lanes(largest, larger);
}

// Both keep NaN, as LibTorch's do.
inline Vec relu(Vec x) { return zero_if(x < 0, x); }
inline Vec gated(Vec x, Vec gate) { return zero_if(gate <= 0, x); }

/// For x from -87.3 to 88. From 88.4 to 89 it gives infinity.
inline Vec exp_of_modest(Vec x) {
  // x = n ln 2 + r. Adding this leaves n + 127, the exponent of 2^n, in the lowest bits.
  constexpr float kRounder = 0x1.8p23F + 127;
  const Vec shifted = x * 1.442695041F + kRounder;
  const Vec n = shifted - kRounder;
  const Vec r = x - n * 0x1.62ep-1F - n * 0x1.0bfbe8p-15F;
  // The polynomial of this degree with the least relative error, 1.1e-7. Its terms are summed in
  // pairs, since the time goes to waiting for one operation after another.
  const Vec square = r * r;
  const Vec high =
      multiply_add(r * 0.008312508F + 0.041890273F, square, r * 0.166671151F + 0.499992307F);
  const Vec series = high * square + (r + 1);
  const Vec power = hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(kInts, shifted)));
  return series * power;
}

/// For x below 88. What would be subnormal is 0.
inline Vec exp(Vec x) { return zero_if(x < -87.3F, exp_of_modest(x)); }

}  // namespace FIRESTEEL_SIMD
