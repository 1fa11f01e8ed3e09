#include "firesteel/xla/ops/noise.h"

#include <ATen/CPUGeneratorImpl.h>

#include <cmath>

namespace firesteel::detail::xla {
namespace {

int digits_of(ScalarType dtype) {
  require(c10::isFloatingType(dtype), "a floating dtype");
  return dtype == c10::kDouble  ? std::numeric_limits<double>::digits
         : dtype == c10::kFloat ? std::numeric_limits<float>::digits
         : dtype == c10::kHalf  ? std::numeric_limits<c10::Half>::digits
                                : std::numeric_limits<c10::BFloat16>::digits;
}

// A whole number of that many bits.
Value random_whole(IntArrayRef shape, ScalarType dtype, int digits, Generator generator) {
  const bool is_wide = dtype == c10::kDouble;
  const Value bits = random_bits(shape, is_wide ? c10::kUInt64 : c10::kUInt32, generator);
  return (bits >> ((is_wide ? 64 : 32) - digits))
      .to(is_wide ? c10::kLong : c10::kInt)
      .to(opmath(dtype));
}

}  // namespace

Value random_bits(IntArrayRef shape, ScalarType dtype, Generator generator) {
  if (c10::multiply_integers(shape) == 0) return zeros(shape, dtype);
  auto* const source = at::get_generator_or_default<at::CPUGeneratorImpl>(
      generator, at::detail::getDefaultCPUGenerator());
  const std::scoped_lock lock(source->mutex_);
  const Value key = input(static_cast<int64_t>(source->random64()), c10::kLong).to(c10::kUInt64);
  const Value state = pad_dim(flatten(key), 0, 0, 0, 1);
  const Values drawn =
      emit({"stablehlo.rng_bit_generator", "rng_algorithm = #stablehlo<rng_algorithm THREE_FRY>"},
           state, {state.type(), {dtype, {c10::multiply_integers(shape)}}}, {});
  return reshape(drawn[1], shape);
}

Value uniform_noise(IntArrayRef shape, ScalarType dtype, Generator generator) {
  return random_whole(shape, dtype, digits_of(dtype), generator) *
         std::ldexp(1.0, -digits_of(dtype));
}

Value open_uniform_noise(IntArrayRef shape, ScalarType dtype, Generator generator) {
  const int digits = digits_of(opmath(dtype)) - 1;
  return (random_whole(shape, dtype, digits, generator) + 0.5) * std::ldexp(1.0, -digits);
}

Value normal_noise(IntArrayRef shape, ScalarType dtype, Generator generator) {
  return std::numbers::sqrt2 * erfinv(2 * open_uniform_noise(shape, dtype, generator) - 1);
}

}  // namespace firesteel::detail::xla
