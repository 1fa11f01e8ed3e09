#include <cmath>

#include "firesteel/backends/xla/ops/support/families.h"
#include "firesteel/backends/xla/ops/support/noise.h"
#include "firesteel/backends/xla/ops/support/positions.h"

namespace firesteel::detail::xla {
namespace {

Lazy coin(IntArrayRef shape, const Lazy& chance, Generator generator) {
  return uniform_noise(shape, opmath(chance.dtype()), generator) <
         broadcast_to(widen(chance), shape);
}

Lazy checked_coin(IntArrayRef shape, const Lazy& chance, Generator generator) {
  check_later(~((chance >= 0) & (chance <= 1)), "probabilities between 0 and 1");
  return coin(shape, chance, generator);
}

// The greatest whole number up to which `dtype` holds them all.
int64_t greatest_whole(ScalarType dtype) {
  if (holds_integer(dtype)) return highest(dtype).node()->words[0];
  const int digits = dtype == c10::kDouble  ? 53
                     : dtype == c10::kFloat ? 24
                     : dtype == c10::kHalf  ? 11
                                            : 8;
  return int64_t{1} << digits;
}

Lazy random_integers(const Like& x, int64_t from, std::optional<int64_t> to, Generator generator) {
  const int64_t most = greatest_whole(x.dtype);
  const int64_t last = to ? *to - 1 : most;
  require(from <= last && last <= most && from >= (c10::isSignedType(x.dtype) ? -most - 1 : 0),
          "a range that the dtype holds");
  const uint64_t count = static_cast<uint64_t>(last) - static_cast<uint64_t>(from) + 1;
  Lazy bits = random_bits(x.shape, c10::kUInt64, generator);
  if (count != 0) bits = bits % input(static_cast<int64_t>(count), c10::kLong).to(c10::kUInt64);
  return (bits.to(c10::kLong) + Scalar(from)).to(x.dtype);
}

Lazy draw_categories(Arg weights, int64_t count, bool replacement, Generator generator) {
  require((weights.rank() == 1 || weights.rank() == 2) && weights.size(-1) > 0 && count > 0 &&
              (replacement || count <= weights.size(-1)),
          "rows with enough categories");
  const Lazy wide = widen(weights);
  check_later(~(is_finite(wide) & (wide >= 0)) | (reduce_max(wide, {-1}, true) == 0),
              "finite weights of at least 0, and one above 0");
  if (!replacement || count == 1) {
    // The order in which exponential clocks ring, with the weights as their rates.
    const Lazy speeds = wide / -log(open_uniform_noise(wide.shape(), wide.dtype(), generator));
    if (count == 1) return extreme_along(speeds, -1, true, true)[1];
    return narrow(sort_along(speeds, -1, true)[1], -1, 0, count).to(c10::kLong);
  }
  const Lazy sums = cumulative_sum(wide, -1);
  Shape shape(wide.shape());
  shape.back() = count;
  const Lazy marks =
      open_uniform_noise(shape, wide.dtype(), generator) * narrow(sums, -1, sums.size(-1) - 1, 1);
  return rank_in(sums, marks, false).to(c10::kLong);
}

Lazy normal_around(const Promotable& mean, const Promotable& deviation, Generator generator) {
  const ScalarType dtype = mean.boxed().isTensor() ? mean.dtype() : deviation.dtype();
  const Lazy center = widen(mean, dtype);
  const Lazy spread = widen(deviation, dtype);
  if (const auto number = deviation.number()) {
    require(number->toDouble() >= 0, "a deviation that is not negative");
  } else {
    check_later(~(spread >= 0), "deviations that are not negative");
  }
  return (center +
          spread * normal_noise(broadcast_shapes(center.shape(), spread.shape()), dtype, generator))
      .to(dtype);
}

void lower_fills(Lowerings& ops) {
  ops.add("uniform_", [](Like x, double from, double to, Generator generator) {
    require(from <= to && std::isfinite(to - from), "a finite range");
    const Lazy drawn =
        (uniform_noise(x.shape, x.dtype, generator) * Scalar(to - from) + Scalar(from)).to(x.dtype);
    return where(drawn == Scalar(to), Scalar(from), drawn);
  });
  ops.add("normal_", [](Like x, Number mean, Number deviation, Generator generator) {
    require(deviation.toDouble() >= 0, "a deviation that is not negative");
    return (normal_noise(x.shape, x.dtype, generator) * deviation + mean).to(x.dtype);
  });
  ops.add("log_normal_", [](Like x, Number mean, Number deviation, Generator generator) {
    require(deviation.toDouble() > 0, "a deviation above 0");
    return exp(normal_noise(x.shape, x.dtype, generator) * deviation + mean).to(x.dtype);
  });
  ops.add("exponential_", [](Like x, Number rate, Generator generator) {
    require(rate.toDouble() > 0, "a rate above 0");
    return (-log(open_uniform_noise(x.shape, x.dtype, generator)) / rate).to(x.dtype);
  });
  ops.add("cauchy_", [](Like x, Number median, Number width, Generator generator) {
    require(width.toDouble() > 0, "a width above 0");
    return (tan(kPi * (open_uniform_noise(x.shape, x.dtype, generator) - 0.5)) * width + median)
        .to(x.dtype);
  });
  ops.add("geometric_", [](Like x, double p, Generator generator) {
    require(p > 0 && p < 1 && x.dtype != c10::kBool, "a probability between 0 and 1");
    return ceil(log(open_uniform_noise(x.shape, c10::kFloat, generator)) / Scalar(std::log1p(-p)))
        .to(x.dtype);
  });
  ops.add("bernoulli_.float", [](Like x, double p, Generator generator) {
    require(p >= 0 && p <= 1, "a probability from 0 to 1");
    return coin(x.shape, input(p, c10::kFloat), generator).to(x.dtype);
  });
  ops.add("bernoulli_.Tensor", [](Like x, Arg p, Generator generator) {
    return checked_coin(x.shape, p, generator).to(x.dtype);
  });
  ops.add("random_.from", random_integers);
  ops.add("random_.to", [](Like x, int64_t to, Generator generator) {
    return random_integers(x, 0, to, generator);
  });
  ops.add("random_",
          [](Like x, Generator generator) { return random_integers(x, 0, {}, generator); });
}

}  // namespace

void lower_random(Lowerings& ops) {
  lower_fills(ops);
  ops.add("bernoulli", [](Arg p, Generator generator) {
    return checked_coin(p.shape(), p, generator).to(p.dtype());
  });
  ops.add({"normal.Tensor_Tensor", "normal.Tensor_float", "normal.float_Tensor"}, normal_around);
  ops.add("multinomial", draw_categories);
  ops.add("randperm.generator_out", [](int64_t count, Generator generator, Like out) {
    require(count >= 0 && count - 1 <= greatest_whole(out.dtype), "a count that the dtype holds");
    return sort_along(random_bits({count}, c10::kUInt64, generator), 0, false)[1].to(out.dtype);
  });
  ops.add("native_dropout", [](Arg x, double p, std::optional<bool> training) {
    if (training == false) return Lazies{x, full(x.shape(), true, c10::kBool)};
    require(p >= 0 && p <= 1, "a probability from 0 to 1");
    const Lazy kept = coin(x.shape(), input(1 - p, c10::kFloat), {});
    return Lazies{
        (widen(x) * kept.to(opmath(x.dtype())) * Scalar(p == 1 ? 0 : 1 / (1 - p))).to(x.dtype()),
        kept};
  });
  ops.add("native_dropout_backward", [](Arg grad, Arg kept, Number scale) {
    return (widen(grad) * kept.to(opmath(grad.dtype())) * scale).to(grad.dtype());
  });
  ops.add("rrelu_with_noise", [](Arg x, const Mutable& noise, Number lower, Number upper,
                                 bool training, Generator generator) {
    const double width = upper.toDouble() - lower.toDouble();
    require(width >= 0, "bounds in order");
    const Lazy share = training ? uniform_noise(x.shape(), opmath(x.dtype()), generator)
                                : full_like(widen(x), 0.5);
    const Lazy slope = where(x > 0, 1, share * Scalar(width) + lower);
    if (training) noise.set(slope);
    return (widen(x) * slope).to(x.dtype());
  });
}

}  // namespace firesteel::detail::xla
