#include <array>
#include <cmath>

#include "firesteel/backends/xla/ops/support/families.h"

namespace firesteel::detail::xla {
namespace {

Lazy digamma(const Lazy& x) {
  return where(x == 0, copy_sign(full_like(x, kInfinity), -x), unary("chlo.digamma", x));
}

// The sum of (q + k)^-s over k. XLA's own is precise only for a q that is not negative, so the
// terms before that are added one by one, up to a limit.
Lazy hurwitz_zeta(const Lazy& s, const Lazy& q) {
  constexpr double kLowest = -1e5;
  const Shape shape = broadcast_shapes(s.shape(), q.shape());
  if (c10::multiply_integers(shape) == 0) return zeros(shape, q.dtype());
  const auto is_behind = [](const Lazy& at) { return (at < 0) & (at > kLowest); };
  const Lazies walked = while_loop(
      {broadcast_to(q, shape), zeros(shape, q.dtype())},
      [&](const Lazies& now) { return reduce_max(is_behind(now[0]), all_dims(now[0])); },
      [&](const Lazies& now) {
        const Lazy moves = is_behind(now[0]);
        return Lazies{where(moves, now[0] + 1, now[0]),
                      where(moves, now[1] + pow(now[0], -s), now[1])};
      });
  const Lazy sum = walked[1] + binary("chlo.zeta", s, walked[0]);
  return where(s < 1, kNan, where((s == 1) | ((q <= 0) & (q == floor(q))), kInfinity, sum));
}

// exp(-|x|) I_order(x). Near 0 it is the power series, and beyond that the asymptotic one.
Lazy scaled_bessel(const Lazy& x, int order) {
  const bool is_double = x.dtype() == c10::kDouble;
  const double border = is_double ? 20 : 9;
  const Lazy size = abs(x);
  Lazy near = full_like(x, 1);
  for (int k = is_double ? 40 : 18; k > 0; --k)
    near = 1 + near * (x * x) * (0.25 / (k * (k + order)));
  near = near * exp(-size) * (order == 0 ? full_like(x, 1) : size / 2);
  Lazy far = full_like(x, 1);
  for (int k = is_double ? 30 : 12; k > 0; --k) {
    far = 1 + far / size * (((2.0 * k - 1) * (2 * k - 1) - 4 * order * order) / (8 * k));
  }
  const Lazy result = where(size < border, near, far * rsqrt(2 * kPi * size));
  return order == 0 ? result : copy_sign(result, x);
}

// The factor exp(|x|) is applied in halves, since it overflows before the product does.
Lazy bessel(const Lazy& x, int order) {
  return scaled_bessel(x, order) * exp(abs(x) / 2) * exp(abs(x) / 2);
}

// exp(x^2) erfc(x), by Laplace's continued fraction where erfc nears underflow.
Lazy scaled_erfc(const Lazy& x) {
  Lazy fraction = x;
  for (int k = x.dtype() == c10::kDouble ? 40 : 12; k > 0; --k) fraction = x + 0.5 * k / fraction;
  return where(x < 3, exp(x * x) * erfc(x), std::numbers::inv_sqrtpi / fraction);
}

Lazy log_normal_cdf(const Lazy& x) {
  const Lazy t = x / std::numbers::sqrt2;
  return where(x < -1, log(scaled_erfc(-t) / 2) - t * t, log1p(-erfc(t) / 2));
}

Lazy entropy_term(const Lazy& x) { return where(x < 0, -kInfinity, where(x == 0, 0, -x * log(x))); }

}  // namespace

void lower_special(Lowerings& ops) {
  lower_real_function(ops, "lgamma", lgamma);
  lower_real_function(ops, "digamma", digamma);
  lower_real_function(ops, "special_entr", entropy_term);
  lower_real_function(ops, "special_erfcx", scaled_erfc);
  lower_real_function(ops, "special_log_ndtr", log_normal_cdf);
  lower_real_function(ops, "special_i0e", [](Arg x) { return scaled_bessel(x, 0); });
  lower_real_function(ops, "special_i1e", [](Arg x) { return scaled_bessel(x, 1); });
  for (const char* name : {"i0", "special_modified_bessel_i0"}) {
    lower_real_function(ops, name, [](Arg x) { return bessel(x, 0); });
  }
  for (const char* name : {"special_i1", "special_modified_bessel_i1"}) {
    lower_real_function(ops, name, [](Arg x) { return bessel(x, 1); });
  }
  lower_real_function(ops, "special_spherical_bessel_j0",
                      [](Arg x) { return where(is_inf(x), 0, where(x == 0, 1, sin(x) / x)); });
  ops.add("polygamma", [](int64_t n, Arg x) {
    require(n >= 0, "an order that is not negative");
    const ScalarType dtype = at_least_floating(x.dtype());
    const Lazy wide = widen(x.to(dtype));
    if (n == 0) return digamma(wide).to(dtype);
    const double factor = (n % 2 == 1 ? 1 : -1) * std::tgamma(n + 1);
    return (factor * hurwitz_zeta(constant(n + 1, wide.dtype()), wide)).to(dtype);
  });
  ops.add("special_zeta", [](Promotable x, Promotable q) {
    const ScalarType dtype = at_least_floating(result_type({x, q}));
    return hurwitz_zeta(widen(x, dtype), widen(q, dtype)).to(dtype);
  });
  ops.add("mvlgamma", [](Arg x, int64_t p) {
    require(p >= 1 && !x.is_bool(), "numbers, and an order of at least 1");
    const ScalarType dtype = at_least_floating(x.dtype());
    const Lazy terms = unsqueeze(widen(x.to(dtype)), -1) - iota({p}, 0, opmath(dtype)) / 2;
    return (reduce_sum(lgamma(terms), {-1}) + p * (p - 1) * std::log(kPi) / 4).to(dtype);
  });
  ops.add("logit", [](Arg x, std::optional<double> eps) {
    const ScalarType dtype = at_least_floating(x.dtype());
    Lazy p = widen(x.to(dtype));
    if (eps >= 0) p = where(p < Scalar(*eps), Scalar(*eps), minimum(p, Scalar(1 - *eps)));
    return log(p / (1 - p)).to(dtype);
  });
  ops.add("logit_backward", [](Arg grad, Arg x, std::optional<double> eps) {
    const Lazy p = widen(x);
    const Scalar low = eps >= 0 ? *eps : 0;
    const Lazy outside = (p < low) | (p > 1 - input(low, p.dtype()));
    return where(outside, eps >= 0 ? 0 : kNan, widen(grad) / (p * (1 - p))).to(x.dtype());
  });
}

}  // namespace firesteel::detail::xla
