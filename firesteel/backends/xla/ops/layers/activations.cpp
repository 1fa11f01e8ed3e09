#include "firesteel/backends/xla/ops/support/families.h"

namespace firesteel::detail::xla {
namespace {

constexpr double kGeluCubic = 0.044715;
constexpr double kGeluSlope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;

bool uses_tanh(const std::string& approximate) {
  require(approximate == "none" || approximate == "tanh", "a known approximation");
  return approximate == "tanh";
}

Lazy gelu_tanh(const Lazy& x) { return tanh(kGeluSlope * (x + kGeluCubic * x * x * x)); }
Lazy normal_cdf(const Lazy& x) { return 0.5 * (1 + erf(x * (1 / std::numbers::sqrt2))); }

Lazy gelu_slope(const Lazy& x, bool with_tanh) {
  if (!with_tanh) return normal_cdf(x) + x * exp(-0.5 * x * x) * (kGeluSlope / 2);
  const Lazy t = gelu_tanh(x);
  return 0.5 * (1 + t + x * (1 - t * t) * kGeluSlope * (1 + 3 * kGeluCubic * x * x));
}

Lazies halves_of(const Lazy& x, int64_t dim) {
  const int64_t half = x.size(dim) / 2;
  require(x.size(dim) == 2 * half, "a dimension of even size");
  return {narrow(widen(x), dim, 0, half), narrow(widen(x), dim, half, half)};
}

Lazy shifted_by_max(const Lazy& x, int64_t dim) {
  return widen(x) - reduce_max(widen(x), reduced_dims(x, dim), true);
}

Lazy sum_along(const Lazy& x, int64_t dim) { return reduce_sum(x, reduced_dims(x, dim), true); }

Lazy softmax(const Lazy& x, int64_t dim) {
  const Lazy terms = exp(shifted_by_max(x, dim));
  return terms / sum_along(terms, dim);
}

// An activation and its derivative, which take no options.
void lower_smooth(Lowerings& ops, const char* name, Lazy (*formula)(Arg), const char* backward,
                  Lazy (*slope)(Arg)) {
  if (name != nullptr) ops.add(name, [formula](Arg x) { return formula(widen(x)).to(x.dtype()); });
  ops.add(backward,
          [slope](Arg grad, Arg x) { return (widen(grad) * slope(widen(x))).to(x.dtype()); });
}

void lower_softmax(Lowerings& ops) {
  ops.add("_softmax", [](Arg x, int64_t dim, bool to_float) {
    return softmax(x, dim).to(to_float ? c10::kFloat : x.dtype());
  });
  ops.add("_safe_softmax", [](Arg given, int64_t dim, MaybeDtype dtype) {
    const Lazy x = given.to(dtype.value_or(given.dtype()));
    const Lazy all_masked = reduce_max(widen(x), reduced_dims(x, dim), true) == -kInfinity;
    return where(all_masked, 0, softmax(x, dim)).to(x.dtype());
  });
  ops.add("_log_softmax", [](Arg x, int64_t dim, bool to_float) {
    const Lazy shifted = shifted_by_max(x, dim);
    return (shifted - log(sum_along(exp(shifted), dim))).to(to_float ? c10::kFloat : x.dtype());
  });
  ops.add("_softmax_backward_data", [](Arg grad, Arg y, int64_t dim, ScalarType dtype) {
    return (widen(y) * (widen(grad) - sum_along(widen(grad) * widen(y), dim))).to(dtype);
  });
  ops.add("_log_softmax_backward_data", [](Arg grad, Arg y, int64_t dim, ScalarType dtype) {
    return (widen(grad) - exp(widen(y)) * sum_along(widen(grad), dim)).to(dtype);
  });
}

void lower_rectifiers(Lowerings& ops) {
  ops.add("relu", [](Arg x) {
    require(!x.is_bool(), "numbers, not bool");
    return maximum(x, 0);
  });
  ops.add("threshold", [](Arg x, Number threshold, Promotable value) {
    return where(to_opmath(x) <= threshold, stored_as(value, x.dtype()), x);
  });
  // ReLU's backward comes this way, and its 0 is worth a constant.
  ops.add("threshold_backward", [](Arg grad, Arg x, Number threshold) {
    return where(threshold.toDouble() == 0 ? x <= 0 : to_opmath(x) <= threshold, 0, grad);
  });
  ops.add("hardtanh", [](Arg x, Number low, Number high) {
    require(c10::isSignedType(x.dtype()) || (!x.is_bool() && low.toDouble() >= 0),
            "bounds that fit");
    return clamp(x, low, high);
  });
  ops.add("hardtanh_backward", [](Arg grad, Arg x, Number low, Number high) {
    return where((widen(x) <= low) | (widen(x) >= high), 0, grad);
  });
  ops.add("leaky_relu",
          [](Arg x, Number slope) { return where(x > 0, x, (widen(x) * slope).to(x.dtype())); });
  ops.add("leaky_relu_backward", [](Arg grad, Arg x, Number slope, bool is_result) {
    require(!is_result || slope.toDouble() >= 0, "the input, for a negative slope");
    return where(x > 0, grad, (widen(grad) * slope).to(grad.dtype()));
  });
  ops.add("_prelu_kernel", [](Arg x, Arg weight) { return where(widen(x) > 0, x, x * weight); });
  ops.add("_prelu_kernel_backward", [](Arg grad, Arg x, Arg weight) {
    return Lazies{where(x > 0, grad, grad * weight), where(x > 0, 0, x * grad)};
  });
  ops.add("hardshrink", [](Arg x, Number width) { return where(widen(abs(x)) <= width, 0, x); });
  ops.add("softshrink", [](Arg x, Number width) {
    require(width.toDouble() >= 0, "a width that is not negative");
    const Lazy wide = widen(x);
    return where(abs(wide) <= width, 0, wide - sign(wide) * width).to(x.dtype());
  });
  ops.add({"hardshrink_backward", "softshrink_backward"},
          [](Arg grad, Arg x, Number width) { return where(widen(abs(x)) <= width, 0, grad); });
}

}  // namespace

void lower_activations(Lowerings& ops) {
  lower_softmax(ops);
  lower_rectifiers(ops);
  lower_smooth(ops, nullptr, nullptr, "sigmoid_backward", [](Arg y) { return y * (1 - y); });
  lower_smooth(ops, nullptr, nullptr, "tanh_backward", [](Arg y) { return 1 - y * y; });
  lower_smooth(
      ops, "hardsigmoid", [](Arg x) { return clamp(x + 3, 0, 6) / 6; }, "hardsigmoid_backward",
      [](Arg x) { return (abs(x) < 3).to(x.dtype()) / 6; });
  lower_smooth(
      ops, "hardswish", [](Arg x) { return x * clamp(x + 3, 0, 6) / 6; }, "hardswish_backward",
      [](Arg x) { return where(x <= -3, 0, where(x < 3, x / 3 + 0.5, 1)); });
  // ATen writes the derivatives of these two with other operators.
  ops.add("silu", [](Arg x) { return (widen(x) * sigmoid(widen(x))).to(x.dtype()); });
  ops.add("mish", [](Arg x) { return (widen(x) * tanh(softplus(widen(x)))).to(x.dtype()); });

  ops.add("gelu", [](Arg x, Text approximate) {
    const Lazy wide = widen(x);
    return (wide * (uses_tanh(approximate) ? 0.5 * (1 + gelu_tanh(wide)) : normal_cdf(wide)))
        .to(x.dtype());
  });
  ops.add("gelu_backward", [](Arg grad, Arg x, Text approximate) {
    return (widen(grad) * gelu_slope(widen(x), uses_tanh(approximate))).to(x.dtype());
  });
  ops.add("elu", [](Arg x, Number alpha, Number scale, Number input_scale) {
    return (where(x > 0, widen(x), expm1(widen(x) * input_scale) * alpha) * scale).to(x.dtype());
  });
  ops.add("elu_backward",
          [](Arg grad, Number alpha, Number scale, Number input_scale, bool is_result, Arg x) {
            require(!is_result || alpha.toDouble() >= 0, "the input, for a negative alpha");
            const Scalar factor = alpha.toDouble() * scale.toDouble();
            const Lazy below = is_result ? widen(x) + factor : exp(widen(x) * input_scale) * factor;
            return (widen(grad) * where(x > 0, scale, below * input_scale)).to(x.dtype());
          });
  ops.add("softplus", [](Arg x, Number beta, Number threshold) {
    const Lazy scaled = widen(x) * beta;
    return where(scaled > threshold, x, (softplus(scaled) / beta).to(x.dtype()));
  });
  ops.add("softplus_backward", [](Arg grad, Arg x, Number beta, Number threshold) {
    const Lazy scaled = widen(x) * beta;
    return where(scaled > threshold, grad, (widen(grad) * sigmoid(scaled)).to(x.dtype()));
  });
  ops.add("log_sigmoid_forward", [](Arg x) {
    return Lazies{(-softplus(-widen(x))).to(x.dtype()), exp(-abs(widen(x))).to(x.dtype())};
  });
  ops.add("log_sigmoid_backward",
          [](Arg grad, Arg x, Unused) { return (widen(grad) * sigmoid(-widen(x))).to(x.dtype()); });
  ops.add("glu", [](Arg x, int64_t dim) {
    const Lazies halves = halves_of(x, dim);
    return (halves[0] * sigmoid(halves[1])).to(x.dtype());
  });
  ops.add("glu_backward", [](Arg grad, Arg x, int64_t dim) {
    const Lazies halves = halves_of(x, dim);
    const Lazy gate = sigmoid(halves[1]);
    const Lazy first = widen(grad) * gate;
    return concatenate({first, first * halves[0] * (1 - gate)}, dim).to(x.dtype());
  });
}

}  // namespace firesteel::detail::xla
