#include "firesteel/formats/onnx/layers/layer_parts.h"

namespace firesteel::detail::onnx {
namespace {

// A softplus differs from its input by less than float's precision from here on.
constexpr double kLinearSoftplus = 20;

// Its input is in a dtype for which ONNX Runtime has all the activations.
Wire activate(std::string_view type, const Wire& x, OnnxAttributes attributes = {}) {
  return op(type, {runnable_without_double(x)}, std::move(attributes));
}

Wire clip(const Wire& x, const WireOrNumber& low, const WireOrNumber& high) {
  return x.is_floating() ? op("Clip", {x, low, high}) : minimum(maximum(x, low), high);
}

Wire leaky_relu(const OpCall& call) {
  if (call.is_fixed("negative_slope"))
    return activate("LeakyRelu", call.self(), {{"alpha", call.real("negative_slope")}});
  const Wire x = runnable(call.self());
  return where(greater(x, 0), x, x * call.tensor("negative_slope", x.dtype()));
}

Wire prelu(const OpCall& call) {
  const Wire x = runnable_without_double(call.self());
  Wire slope = call.tensor("weight", x.dtype());
  if (call.name() == "prelu") {
    slope = x.rank() == 0 ? reshape(slope, integers({}))
                          : with_trailing_ones(flatten(slope), x.rank() - 2);
  }
  return op("PRelu", {x, slope});
}

Wire rrelu(const OpCall& call) {
  const double lower = call.real("lower");
  const double upper = call.real("upper");
  if (!call.flag("training"))
    return activate("LeakyRelu", call.self(), {{"alpha", (lower + upper) / 2}});
  const Wire x = runnable(call.self());
  const Wire slope = random_fractions(shape_of(x)) * (upper - lower) + lower;
  return where(greater(x, 0), x, x * cast(slope, x.dtype()));
}

Wire elu(const OpCall& call) {
  const double input_scale = call.real("input_scale");
  const double scale = call.real("scale");
  Wire x = runnable(call.self());
  if (input_scale != 1) {
    const Wire negative = (math::exp(x * input_scale) - 1) * call.real("alpha");
    return where(greater(x, 0), x, negative) * scale;
  }
  if (scale == 1) return activate("Elu", x, {{"alpha", call.real("alpha")}});
  return activate("Selu", x, {{"alpha", call.real("alpha")}, {"gamma", scale}});
}

Wire softplus(const OpCall& call) {
  const Wire x = runnable_without_double(call.self());
  const double beta = call.real("beta");
  const double threshold = call.real("threshold");
  if (beta == 1 && threshold >= kLinearSoftplus) return op("Softplus", {x});
  return where(greater(x * beta, threshold), x, op("Softplus", {x * beta}) / beta);
}

Wire glu(const OpCall& call) {
  const Wire x = runnable(call.self());
  const Wires halves = op_results("Split", {x}, 2, {{"axis", call.dim()}, {"num_outputs", 2}});
  return halves[0] * op("Sigmoid", {halves[1]});
}

Wire softmax(const OpCall& call) {
  const Wire x = runnable(cast(call.self(), call.result_dtype()));
  return on_batch(x, std::max<int64_t>(x.rank(), 1), [&](const Wire& rows) {
    if (call.name() == "_safe_softmax") return safe_softmax(rows, call.dim());
    const bool is_log = call.name().ends_with("log_softmax");
    return op(is_log ? "LogSoftmax" : "Softmax", {rows}, {{"axis", call.dim()}});
  });
}

}  // namespace

Wire safe_softmax(const Wire& x, int64_t dim) {
  const Wire sees_any = math::any(logical_not(equal(x, kMinusInfinity)), {{dim}, true});
  return where(sees_any, op("Softmax", {x}, {{"axis", dim}}), 0);
}

Wire log_sigmoid_of(const Wire& x) { return cast(-activate("Softplus", -x), x.dtype()); }

void add_activation_rules(RuleTable& rules) {
  for (const auto& [name, type] :
       {std::pair{"selu", "Selu"}, {"mish", "Mish"}, {"hardswish", "HardSwish"}})
    rules.add_closure(name,
                      [type = type](const OpCall& call) { return activate(type, call.self()); });
  rules.add("relu", [](const OpCall& call) {
    const Wire x = runnable(call.self());
    return x.is_floating() ? op("Relu", {x}) : maximum(x, 0);
  });
  rules.add("relu6", [](const OpCall& call) { return clip(runnable(call.self()), 0, 6); });
  rules.add("hardtanh", [](const OpCall& call) {
    const Wire x = runnable(call.self());
    return clip(x, call.tensor("min_val", x.dtype()), call.tensor("max_val", x.dtype()));
  });
  rules.add("leaky_relu", leaky_relu);
  rules.add("prelu _prelu_kernel", prelu);
  rules.add("rrelu rrelu_with_noise rrelu_with_noise_functional", rrelu);
  rules.add("elu", elu);
  rules.add("celu", [](const OpCall& call) {
    return op("Celu", {cast(call.self(), c10::kFloat)}, {{"alpha", call.real("alpha")}});
  });
  rules.add("gelu", [](const OpCall& call) {
    return activate("Gelu", call.self(), {{"approximate", call.text("approximate")}});
  });
  rules.add("silu", [](const OpCall& call) {
    const Wire x = runnable(call.self());
    return x * op("Sigmoid", {x});
  });
  rules.add("softplus", softplus);
  rules.add("hardsigmoid", [](const OpCall& call) {
    return activate("HardSigmoid", call.self(), {{"alpha", 1.0 / 6}});
  });
  // ONNX's Shrink would turn NaN into 0.
  rules.add("hardshrink softshrink", [](const OpCall& call) {
    const Wire x = runnable(call.self());
    const Wire limit = call.tensor("lambd", x.dtype());
    if (call.name() == "softshrink") return x - clip(x, -limit, limit);
    return where(less_equal(math::abs(x), limit), 0, x);
  });
  rules.add("threshold", [](const OpCall& call) {
    const Wire x = runnable(call.self());
    return where(less_equal(x, call.tensor("threshold", x.dtype())),
                 call.tensor("value", x.dtype()), x);
  });
  rules.add("log_sigmoid log_sigmoid_forward",
            [](const OpCall& call) { return log_sigmoid_of(runnable(call.self())); });
  rules.add("glu", glu);
  rules.add("softmax _softmax _safe_softmax special_softmax", softmax);
  rules.add("log_softmax _log_softmax special_log_softmax", softmax);
}

}  // namespace firesteel::detail::onnx
