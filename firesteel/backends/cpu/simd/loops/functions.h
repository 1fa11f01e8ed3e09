#pragma once

// Functions of vectors, each within a few units in the last place over all of float32, with
// infinities and NaN as in the C library.

#include "firesteel/backends/cpu/simd/vec.h"

namespace FIRESTEEL_SIMD {

FIRESTEEL_INLINE inline Vec larger_or_nan(Vec a, Vec b) {
  return select(hn::Or(b < a, hn::IsNaN(a)), a, b);
}

FIRESTEEL_INLINE inline Vec smaller_or_nan(Vec a, Vec b) {
  return select(hn::Or(a < b, hn::IsNaN(a)), a, b);
}

/// NaN stays NaN.
FIRESTEEL_INLINE inline Vec held_within(Vec x, float low, float high) {
  // On x86 these give their second operand if it is NaN.
  if constexpr (HWY_ARCH_X86) return hn::Max(broadcast(low), hn::Min(broadcast(high), x));
  return select(x < low, broadcast(low), select(broadcast(high) < x, broadcast(high), x));
}

/// Adding this to a float below 2^22 rounds it, and leaves the whole number in the lowest bits.
inline constexpr float kWholeBits = 0x1.8p23F;

/// For a whole n from -126 to 127.
FIRESTEEL_INLINE inline Vec two_to_the(Vec n) {
  return hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(kInts, n + (kWholeBits + 127))));
}

/// e^x is (1 + rest) 2^n.
struct Exponential {
  Vec n;
  Vec rest;
};

FIRESTEEL_INLINE inline Exponential split_exponential(Vec x) {
  const Vec n = (x * 1.442695041F + kWholeBits) - kWholeBits;
  const Vec r = x - n * 0x1.62ep-1F - n * 0x1.0bfbe8p-15F;
  const Vec square = r * r;
  const Vec high = multiply_add(r * (1.F / 5040) + 1.F / 720, square, r * (1.F / 120) + 1.F / 24);
  return {n, multiply_add(high, square, r * (1.F / 6) + 0.5F) * square + r};
}

/// Unlike `exp`, it overflows to infinity and passes through the subnormal numbers.
FIRESTEEL_INLINE inline Vec exp_of_any(Vec x) {
  const Mask vanishes = x < -104;
  const auto [n, rest] = split_exponential(held_within(zero_if(vanishes, x), -104, 89));
  const Vec half = (n * 0.5F + kWholeBits) - kWholeBits;
  return zero_if(vanishes, (rest + 1) * two_to_the(half) * two_to_the(n - half));
}

/// For x from -87 to 88.
FIRESTEEL_INLINE inline Vec expm1_of_modest(Vec x) {
  const auto [n, rest] = split_exponential(x);
  const Vec power = two_to_the(n);
  return rest * power + (power - 1);
}

FIRESTEEL_INLINE inline Vec expm1(Vec x) {
  return select(x < 20, expm1_of_modest(held_within(x, -20, 20)), exp_of_any(x));
}

FIRESTEEL_INLINE inline Vec tanh(Vec x) {
  const Vec t = expm1_of_modest(held_within(abs(x) * -2, -20, 0));
  return hn::CopySign(t / (t + 2), x);
}

// x is m 2^e with m near 1, and log m is twice the inverse hyperbolic tangent of (m-1) / (m+1).
FIRESTEEL_INLINE inline Vec log(Vec x) {
  const Mask is_subnormal = x < 0x1p-126F;
  const Ints bits = hn::BitCast(kInts, select(is_subnormal, x * 0x1p23F, x));
  const Ints exponent = hn::ShiftRight<23>(bits - hn::BitCast(kInts, broadcast(0.70710678F)));
  const Vec m = hn::BitCast(kFloats, bits - hn::ShiftLeft<23>(exponent));
  const Vec e = hn::ConvertTo(kFloats, exponent) - select(is_subnormal, broadcast(23), zeros());
  const Vec s = (m - 1) / (m + 1);
  const Vec square = s * s;
  Vec series = square * (2.F / 9) + 2.F / 7;
  series = series * square + 2.F / 5;
  series = series * square + 2.F / 3;
  series = series * square + 2;
  const Vec finite = multiply_add(e, broadcast(0.6931471806F), series * s);
  const Vec below = select(x < 0, broadcast(__builtin_nanf("")), broadcast(-kInfinity));
  return select(x <= 0, below, select(x < kInfinity, finite, x));
}

// The quotient makes up for the rounding of 1 + x.
FIRESTEEL_INLINE inline Vec log1p(Vec x) {
  const Vec sum = x + 1;
  const Mask is_own_result = hn::Or(sum == broadcast(1), x == broadcast(kInfinity));
  return select(is_own_result, x, log(sum) * (x / (sum - 1)));
}

/// The sine of x plus so many quarter turns, which are 0 or 1.
FIRESTEEL_INLINE inline Vec turned_sine(Vec x, int quarters) {
  if (!hn::AllTrue(kFloats, abs(x) < 1e5F)) {
    float lanes[kLanes];
    store(lanes, x);
    for (float& lane : lanes) lane = quarters == 0 ? __builtin_sinf(lane) : __builtin_cosf(lane);
    return load(lanes);
  }
  const Vec shifted = x * 0.6366197724F + kWholeBits;
  const Vec n = shifted - kWholeBits;
  Vec r = multiply_add(n, broadcast(-0x1.921fb6p0F), x);
  r = multiply_add(n, broadcast(0x1.777a5cp-25F), r);
  r = multiply_add(n, broadcast(0x1.ee59dap-50F), r);
  const Vec square = r * r;
  Vec sine = square * (1.F / 362880) - 1.F / 5040;
  sine = sine * square + 1.F / 120;
  sine = sine * square - 1.F / 6;
  sine = sine * square * r + r;
  Vec cosine = square * (-1.F / 3628800) + 1.F / 40320;
  cosine = cosine * square - 1.F / 720;
  cosine = cosine * square + 1.F / 24;
  cosine = cosine * square - 0.5F;
  cosine = cosine * square + 1;
  const Ints turn = hn::BitCast(kInts, shifted) + hn::Set(kInts, quarters);
  const auto has = [&](int bit) {
    return hn::RebindMask(kFloats, hn::TestBit(turn, hn::Set(kInts, bit)));
  };
  const Vec magnitude = select(has(1), cosine, sine);
  return select(has(2), hn::Neg(magnitude), magnitude);
}

FIRESTEEL_INLINE inline Vec times_sigmoid(Vec factor, Vec x) {
  return factor / (1 + exp_of_modest(hn::Neg(held_within(x, -89, 87))));
}

FIRESTEEL_INLINE inline Vec sigmoid(Vec x) { return times_sigmoid(broadcast(1), x); }

struct Normal {
  Vec below;
  Vec density;
};

// Formula 7.1.26 of Abramowitz and Stegun, which LibTorch's GELU has too.
FIRESTEEL_INLINE inline Normal standard_normal(Vec x) {
  const Vec bell = exp(x * x * -0.5F);
  const Vec t = 1 / (abs(x) * (0.3275911F * 0.7071067812F) + 1);
  Vec series = t * (1.061405429F / 2) - 1.453152027F / 2;
  series = series * t + 1.421413741F / 2;
  series = series * t - 0.284496736F / 2;
  series = series * t + 0.254829592F / 2;
  const Vec tail = series * t * bell;
  return {select(x < 0, tail, 1 - tail), bell * 0.3989422804F};
}

FIRESTEEL_INLINE inline Vec erf(Vec x) {
  const Vec square = x * x;
  Vec series = square * (1.F / 9360) - 1.F / 1320;
  series = series * square + 1.F / 216;
  series = series * square - 1.F / 42;
  series = series * square + 1.F / 10;
  series = series * square - 1.F / 3;
  series = series * square + 1;
  const Vec far = standard_normal(x * 1.414213562F).below * 2 - 1;
  return select(abs(x) < 0.6F, series * 1.128379167F * x, far);
}

}  // namespace FIRESTEEL_SIMD
