// Each elementwise operator as a formula. Where LibTorch's kernel has a special case, as for NaN or
// at a kink, the formula has the same one.

#include "firesteel/backends/cpu/replay/formula_call.h"

namespace firesteel::detail::cpu {
namespace {

using namespace terms;
using X = const FormulaCall&;

class FormulaTable {
 public:
  using Formula = std::function<std::optional<Term>(X)>;

  explicit FormulaTable(Rules& rules) : rules_(rules) {}

  /// Also for the operator's form that works in place, and for each of these overloads.
  void add(const std::string& name, const Formula& formula,
           std::initializer_list<const char*> overloads = {""}) {
    const Rule rule = fused_rule([formula](Sketch& sketch, X x) {
      if (const auto value = formula(x)) assign_converted(sketch, x.call.results[0], *value);
    });
    for (const char* overload : overloads)
      rules_[name + overload] = rules_[name + "_" + overload] = rule;
  }
  void add_binary(const std::string& name, const Formula& formula) {
    add(name, formula, {".Tensor", ".Scalar"});
  }

 private:
  Rules& rules_;
};

Term scaled_sum(const Term& a, const Term& b, double factor) {
  return factor == -1 ? a - b : fused(b, factor, a);
}

Term truth_of(const Term& x) { return x->view && x->view->is_bool() ? x : differs(x, 0); }

Term clamped(X x, const char* low, const char* high) {
  const Term raised = x.has(low) ? larger(x["self"], x[low]) : x["self"];
  return x.has(high) ? smaller(raised, x[high]) : raised;
}

std::optional<Term> power_of(X call) {
  if (!call.call["exponent"].isScalar()) return std::nullopt;
  const Term x = call[0];
  const double exponent = call.number("exponent");
  const double size = std::abs(exponent);
  if (exponent == 0) return 1;
  if (exponent == 3) return x * x * x;
  if (exponent == 4) return (x * x) * (x * x);
  if (size != 0.5 && size != 1 && size != 2) return std::nullopt;
  const Term power = size == 0.5 ? root(x) : size == 1 ? x : x * x;
  return exponent < 0 ? 1 / power : power;
}

void add_arithmetic(FormulaTable& table) {
  table.add_binary("add", [](X x) { return scaled_sum(x[0], x[1], x.number("alpha")); });
  table.add_binary("sub", [](X x) { return scaled_sum(x[0], x[1], -x.number("alpha")); });
  table.add_binary("rsub", [](X x) { return scaled_sum(x[1], x[0], -x.number("alpha")); });
  table.add_binary("mul", [](X x) { return x[0] * x[1]; });
  table.add_binary("div", [](X x) { return x[0] / x[1]; });
  table.add("neg", [](X x) { return -x[0]; });
  table.add("reciprocal", [](X x) { return 1 / x[0]; });
  table.add("rsqrt", [](X x) { return 1 / root(x[0]); });
  table.add("pow", power_of, {".Tensor_Scalar", ".Scalar"});
  table.add("addcmul", [](X x) { return x[0] + x["value"] * x[1] * x[2]; });
  table.add("addcdiv", [](X x) { return x[0] + x["value"] * x[1] / x[2]; });
  table.add_binary("lerp", [](X x) {
    const Term near_start = fused(x[2], x[1] - x[0], x[0]);
    const Term near_end = fused(x[2] - 1, x[1] - x[0], x[1]);
    if (x[2]->number) return std::abs(*x[2]->number) < 0.5 ? near_start : near_end;
    return where(magnitude(x[2]) < 0.5, near_start, near_end);
  });
  table.add("ceil", [](X x) { return -apply(Operation::floor, -x[0]); });
  for (const char* name : {"sign", "sgn"}) {
    table.add(name, [](X x) { return (x[0] > 0) - (x[0] < 0); });
  }
  table.add("maximum", [](X x) { return larger(x[0], x[1]); });
  table.add("minimum", [](X x) { return smaller(x[0], x[1]); });
  for (const char* name : {"clamp", "clamp_min", "clamp_max"}) {
    table.add(name, [](X x) { return clamped(x, "min", "max"); }, {"", ".Tensor"});
  }
}

void add_logic(FormulaTable& table) {
  table.add_binary("lt", [](X x) { return x[0] < x[1]; });
  table.add_binary("le", [](X x) { return x[0] <= x[1]; });
  table.add_binary("gt", [](X x) { return x[0] > x[1]; });
  table.add_binary("ge", [](X x) { return x[0] >= x[1]; });
  table.add_binary("eq", [](X x) { return is_equal(x[0], x[1]); });
  table.add_binary("ne", [](X x) { return differs(x[0], x[1]); });
  table.add("isnan", [](X x) { return differs(x[0], x[0]); });
  for (const std::string kind : {"logical_", "bitwise_"}) {
    table.add(kind + "not", [](X x) { return is_equal(x[0], 0); });
    table.add(kind + "and", [](X x) { return truth_of(x[0]) * truth_of(x[1]); }, {"", ".Tensor"});
    table.add(kind + "or", [](X x) { return larger(truth_of(x[0]), truth_of(x[1])); },
              {"", ".Tensor"});
  }
  table.add("where", [](X x) { return where(x[0], x[1], x[2]); }, {".self"});
  table.add_binary("masked_fill", [](X x) { return where(x["mask"], x["value"], x[0]); });
  table.add("native_dropout_backward", [](X x) { return x[0] * x["mask"] * x["scale"]; });
}

void add_operations(FormulaTable& table) {
  using enum Operation;
  for (const auto& [name, operation] :
       std::initializer_list<std::pair<const char*, Operation>>{{"abs", abs},
                                                                {"floor", floor},
                                                                {"round", round},
                                                                {"relu", relu},
                                                                {"sqrt", sqrt},
                                                                {"exp", exp},
                                                                {"expm1", expm1},
                                                                {"log", log},
                                                                {"log1p", log1p},
                                                                {"sin", sin},
                                                                {"cos", cos},
                                                                {"erf", erf},
                                                                {"tanh", tanh},
                                                                {"sigmoid", sigmoid},
                                                                {"silu", silu}}) {
    table.add(name, [chosen = operation](X x) { return apply(chosen, x[0]); });
  }
  table.add("sigmoid_backward", [](X x) { return Term(sigmoid_backward, {x[0], x[1]}); });
  table.add("tanh_backward", [](X x) { return Term(tanh_backward, {x[0], x[1]}); });
  table.add("silu_backward", [](X x) { return Term(silu_backward, {x[0], x[1]}); });
  const auto is_exact = [](X x) { return x.call["approximate"].toStringRef() == "none"; };
  table.add("gelu", [=](X x) { return apply(is_exact(x) ? gelu : gelu_tanh, x[0]); });
  table.add("gelu_backward", [=](X x) {
    return Term(is_exact(x) ? gelu_backward : gelu_tanh_backward, {x[0], x[1]});
  });
}

Term softplus_of(const Term& x) { return apply(Operation::log1p, apply(Operation::exp, x)); }
Term ramp_of(const Term& x) { return smaller(larger(x + 3, 0), 6); }
Term only_between(const Term& x, const Term& low, const Term& high, const Term& gradient) {
  return where((x > low) * (x < high), gradient, 0);
}

Term elu_gradient(X x) {
  const Term saved = x["self_or_result"];
  const double floor = x.number("alpha") * x.number("scale");
  const Term slope = x.call["is_result"].toBool()
                         ? saved + floor
                         : floor * apply(Operation::exp, saved * x["input_scale"]);
  return x[0] * where(saved > 0, x["scale"], slope * x["input_scale"]);
}

// In a backward pass, x[0] is the gradient.
void add_activations(FormulaTable& table) {
  table.add("threshold", [](X x) { return where(x[0] <= x["threshold"], x["value"], x[0]); });
  table.add("threshold_backward", [](X x) {
    if (x["threshold"].is(0)) return Term(Operation::relu_backward, {x[0], x[1]});
    return where(x[1] <= x["threshold"], 0, x[0]);
  });
  table.add("leaky_relu", [](X x) { return where(x[0] > 0, x[0], x[0] * x["negative_slope"]); });
  table.add("leaky_relu_backward",
            [](X x) { return where(x[1] > 0, x[0], x[0] * x["negative_slope"]); });
  table.add("hardtanh", [](X x) { return clamped(x, "min_val", "max_val"); });
  table.add("hardtanh_backward",
            [](X x) { return only_between(x[1], x["min_val"], x["max_val"], x[0]); });
  table.add("hardsigmoid", [](X x) { return ramp_of(x[0]) / 6; });
  table.add("hardsigmoid_backward", [](X x) { return only_between(x[1], -3, 3, x[0] * (1. / 6)); });
  table.add("hardswish", [](X x) { return x[0] * ramp_of(x[0]) / 6; });
  table.add("hardswish_backward", [](X x) {
    return where(x[1] <= -3, 0, where(x[1] >= 3, x[0], x[0] * (x[1] / 3 + 0.5)));
  });
  table.add("elu", [](X x) {
    const Term below = apply(Operation::expm1, x[0] * x["input_scale"]);
    return where(x[0] > 0, x[0] * x["scale"], below * (x.number("alpha") * x.number("scale")));
  });
  table.add("elu_backward", elu_gradient);
  table.add("softplus", [](X x) {
    const Term scaled = x[0] * x["beta"];
    return where(scaled > x["threshold"], x[0], softplus_of(scaled) / x["beta"]);
  });
  table.add("softplus_backward", [](X x) {
    const Term scaled = x[1] * x["beta"];
    const Term power = apply(Operation::exp, scaled);
    return where(scaled > x["threshold"], x[0], x[0] * power / (power + 1));
  });
  table.add("_prelu_kernel", [](X x) { return where(x[0] > 0, x[0], x[0] * x[1]); });
  table.add("log_sigmoid_backward", [](X x) { return x[0] * apply(Operation::sigmoid, -x[1]); });
  table.add("mish", [](X x) { return x[0] * apply(Operation::tanh, softplus_of(x[0])); });
  table.add("mish_backward", [](X x) {
    const Term t = apply(Operation::tanh, softplus_of(x[1]));
    return x[0] * (t + x[1] * apply(Operation::sigmoid, x[1]) * (1 - t * t));
  });
}

void sketch_prelu_gradients(Sketch& sketch, X x) {
  sketch.assign(x.call.results[0], where(x[1] > 0, x[0], x[0] * x[2]));
  sketch.assign(x.call.results[1], where(x[1] > 0, 0, x[0] * x[1]));
}

// The second result is for LibTorch's own backward pass.
void sketch_log_sigmoid(Sketch& sketch, X x) {
  const Term tail = apply(Operation::exp, -magnitude(x[0]));
  sketch.assign(x.call.results[1], tail);
  sketch.assign(x.call.results[0], smaller(x[0], 0) - apply(Operation::log1p, tail));
}

void sketch_gated_unit(Sketch& sketch, X x) {
  const View in = x.call.tensor("self");
  const int64_t axis = c10::maybe_wrap_dim(x.call["dim"].toInt(), in.rank());
  const int64_t half = in.sizes[axis] / 2;
  const Term value = in.narrowed(axis, 0, half);
  const Term gate = apply(Operation::sigmoid, in.narrowed(axis, half, half));
  const View out = x.call.results[0];
  if (!x.has("grad_output")) return sketch.assign(out, value * gate);
  sketch.assign(out.narrowed(axis, 0, half), gate * x[0]);
  sketch.assign(out.narrowed(axis, half, half), (1 - gate) * gate * value * x[0]);
}

}  // namespace

void add_elementwise_rules(Rules& rules) {
  FormulaTable table(rules);
  add_arithmetic(table);
  add_logic(table);
  add_operations(table);
  add_activations(table);
  rules["_prelu_kernel_backward"] = fused_rule(sketch_prelu_gradients);
  rules["log_sigmoid_forward"] = fused_rule(sketch_log_sigmoid);
  rules["glu"] = rules["glu_backward"] = fused_rule(sketch_gated_unit);
}

}  // namespace firesteel::detail::cpu
