#include "firesteel/backends/xla/ops/support/noise.h"

#include <cmath>

#include "firesteel/backends/xla/aten/draft.h"

namespace firesteel::detail::xla {
namespace {

int digits_of(ScalarType dtype) {
  require(c10::isFloatingType(dtype), "a floating dtype");
  return dtype == c10::kDouble  ? std::numeric_limits<double>::digits
         : dtype == c10::kFloat ? std::numeric_limits<float>::digits
         : dtype == c10::kHalf  ? std::numeric_limits<c10::Half>::digits
                                : std::numeric_limits<c10::BFloat16>::digits;
}

using Words = std::pair<Lazy, Lazy>;

// Each element's row-major position, as its low and its high 32 bits.
Words positions_in(IntArrayRef shape) {
  const bool is_wide = c10::multiply_integers(shape) > std::numeric_limits<uint32_t>::max();
  const ScalarType dtype = is_wide ? c10::kUInt64 : c10::kUInt32;
  Lazy position = iota(shape, 0, dtype);
  for (int64_t dim = 1; dim < std::ssize(shape); ++dim) {
    position = position * shape[dim] + iota(shape, dim, dtype);
  }
  return {position.to(c10::kUInt32),
          is_wide ? (position >> 32).to(c10::kUInt32) : constant(0, c10::kUInt32)};
}

// Threefry-2x32-20, from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3". Unlike XLA's
// own generator it is elementwise, so each replica makes only its own rows.
Words threefry(const RandomKey& key, const Words& counter) {
  static constexpr std::array kRotations{13, 15, 26, 6, 17, 29, 16, 24};
  const std::array keys{key.low, key.high, key.low ^ key.high ^ 0x1BD11BDA};
  Lazy a = counter.first + keys[0];
  Lazy b = counter.second + keys[1];
  for (size_t round = 1; round <= 20; ++round) {
    const int by = kRotations.at((round - 1) % kRotations.size());
    a = a + b;
    b = ((b << by) | (b >> (32 - by))) ^ a;
    if (round % 4 != 0) continue;
    a = a + keys.at(round / 4 % 3);
    b = b + (keys.at((round / 4 + 1) % 3) + static_cast<int64_t>(round / 4));
  }
  return {a, b};
}

// A whole number of that many bits.
Lazy random_whole(IntArrayRef shape, ScalarType dtype, int digits, Generator generator) {
  const bool is_wide = dtype == c10::kDouble;
  const Lazy bits = random_bits(shape, is_wide ? c10::kUInt64 : c10::kUInt32, generator);
  return (bits >> ((is_wide ? 64 : 32) - digits))
      .to(is_wide ? c10::kLong : c10::kInt)
      .to(opmath(dtype));
}

}  // namespace

Lazy random_bits(IntArrayRef shape, ScalarType dtype, Generator generator) {
  if (c10::multiply_integers(shape) == 0) return zeros(shape, dtype);
  const auto [first, second] = threefry(draw_key(generator), positions_in(shape));
  if (dtype == c10::kUInt32) return first ^ second;
  return (first.to(dtype) << 32) | second.to(dtype);
}

Lazy uniform_noise(IntArrayRef shape, ScalarType dtype, Generator generator) {
  return random_whole(shape, dtype, digits_of(dtype), generator) *
         std::ldexp(1.0, -digits_of(dtype));
}

Lazy open_uniform_noise(IntArrayRef shape, ScalarType dtype, Generator generator) {
  const int digits = digits_of(opmath(dtype)) - 1;
  return (random_whole(shape, dtype, digits, generator) + 0.5) * std::ldexp(1.0, -digits);
}

Lazy normal_noise(IntArrayRef shape, ScalarType dtype, Generator generator) {
  return std::numbers::sqrt2 * erfinv(2 * open_uniform_noise(shape, dtype, generator) - 1);
}

}  // namespace firesteel::detail::xla
