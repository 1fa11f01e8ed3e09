// Sums, means, extremes and losses as formulas.

#include <ATen/WrapDimUtilsMulti.h>
#include <ATen/core/Reduction.h>

#include "firesteel/backends/cpu/replay/formula_call.h"

namespace firesteel::detail::cpu {
namespace {

using namespace terms;

/// A call that reduces `self` along `dim`, or along all axes.
struct Reducing {
  explicit Reducing(const Call& call) : in(call.tensor("self")), kept(in.sizes()) {
    const auto given = call["dim"].isNone() ? std::vector<int64_t>() : call["dim"].toIntVector();
    const auto named = at::dim_list_to_bitset(given, in.dim());
    keeps_axes = call["keepdim"].isBool() && call["keepdim"].toBool();
    for (int64_t i = 0; i < in.dim(); ++i) {
      if (!given.empty() && !named[i]) continue;
      axes.push_back(i);
      count *= static_cast<double>(std::exchange(kept[i], 1));
    }
  }

  /// A result, with the axes of the input.
  View out(View result) const {
    for (const int64_t axis : axes) result = keeps_axes ? result : result.unsqueezed(axis);
    return result;
  }

  at::Tensor in;
  c10::DimVector kept;
  c10::DimVector axes;
  bool keeps_axes;
  double count = 1;
};

Rule folding(Fold fold, bool is_mean = false) {
  return fused_rule([=](Sketch& sketch, const FormulaCall& x) {
    const Reducing by(x.call);
    sketch.fold(fold, by.out(x.call.results[0]), by.in, is_mean ? 1 / by.count : 1);
  });
}

void sketch_variance(Sketch& sketch, const FormulaCall& x) {
  const Reducing by(x.call);
  const double freedom = by.count - (x.has("correction") ? x.number("correction") : 1);
  if (freedom <= 0) return;
  const View mean =
      x.call.results.size() > 1 ? by.out(x.call.results[1]) : View::temporary(by.kept);
  // Each term is scaled before it is added, so that a sum overflows only if its result does. The
  // second pass corrects the mean's rounding, which gives equal values a variance of exactly 0.
  const View guess = sketch.summed(by.kept, Term(by.in) * (1 / by.count));
  const View shift = sketch.summed(by.kept, (Term(by.in) - guess) * (1 / by.count));
  sketch.assign(mean, where(magnitude(guess) < INFINITY, Term(guess) + shift, guess));
  const Term offset = Term(by.in) - mean;
  sketch.sum(by.out(x.call.results[0]), offset * (1 / freedom) * offset);
}

void sketch_log_sum_exp(Sketch& sketch, const FormulaCall& x) {
  const Reducing by(x.call);
  const View largest = View::temporary(by.kept);
  sketch.fold(Fold::largest, largest, by.in);
  const View shift = sketch.stored(where(is_equal(magnitude(largest), INFINITY), 0, largest));
  const View sum = sketch.summed(by.kept, apply(Operation::exp, Term(by.in) - shift));
  sketch.assign(by.out(x.call.results[0]), apply(Operation::log, sum) + shift);
}

// Of one element, LibTorch takes the magnitude, which does not overflow.
void sketch_length(Sketch& sketch, const View& out, const View& in, double order) {
  if (order == 1 || (order == 2 && in.numel() == out.numel()))
    return sketch.sum(out, magnitude(in));
  if (order == INFINITY) return sketch.fold(Fold::largest, out, magnitude(in));
  if (order == 2) sketch.assign(out, root(sketch.summed(out.sizes, Term(in) * in)));
}

Rule length_by(const char* order) {
  return fused_rule([=](Sketch& sketch, const FormulaCall& x) {
    const Reducing by(x.call);
    sketch_length(sketch, by.out(x.call.results[0]), by.in, x.has(order) ? x.number(order) : 2);
  });
}

/// Clipping calls these with all gradients. `work(sketch, call, tensor, its index)` does one.
template <class F>
Rule for_each_of_list(const F& work) {
  return fused_rule([=](Sketch& sketch, const FormulaCall& x) {
    const std::vector<at::Tensor> list = x.call["self"].toTensorVector();
    for (size_t i = 0; i < list.size(); ++i) work(sketch, x, list[i], i);
  });
}

void add_clipping_rules(Rules& rules) {
  using X = const FormulaCall&;
  rules["_foreach_norm.Scalar"] =
      for_each_of_list([](Sketch& sketch, X x, const View& in, size_t i) {
        sketch_length(sketch, x.call.results[i], in, x.number("ord"));
      });
  const auto in_place = [](Operation operation) {
    return for_each_of_list([=](Sketch& sketch, X x, const View& item, size_t /*i*/) {
      assign_converted(sketch, item, Term(operation, {item, x[1]}));
    });
  };
  rules["_foreach_mul_.Tensor"] = rules["_foreach_mul_.Scalar"] = in_place(Operation::multiply);
  rules["_foreach_add_.Scalar"] = in_place(Operation::add);
  rules["_foreach_clamp_min_.Scalar"] = in_place(Operation::maximum);
  rules["_foreach_clamp_max_.Scalar"] = in_place(Operation::minimum);
}

using LossFormula = Term (*)(const FormulaCall&, const Term& error);

double share_in_loss(const FormulaCall& x) {
  const Term error = x["self"] - x["target"];
  const bool is_mean = x.call["reduction"].toInt() == at::Reduction::Mean;
  return is_mean ? 1 / static_cast<double>(c10::multiply_integers(sizes_of(error))) : 1;
}

Rule loss_of_elements(LossFormula formula) {
  return fused_rule([=](Sketch& sketch, const FormulaCall& x) {
    sketch.sum(x.call.results[0], formula(x, x["self"] - x["target"]), share_in_loss(x));
  });
}

Rule gradient_of_loss(LossFormula slope) {
  return fused_rule([=](Sketch& sketch, const FormulaCall& x) {
    const Term each = slope(x, x["self"] - x["target"]) * share_in_loss(x);
    sketch.assign(x.call.results[0], each * x["grad_output"]);
  });
}

Term huber_of(const Term& error, const Term& delta) {
  const Term size = magnitude(error);
  return where(size < delta, 0.5 * size * size, delta * (size - 0.5 * delta));
}

Term logit_loss_of(const FormulaCall& x, const Term& /*error*/) {
  const Term tail = apply(Operation::log1p, apply(Operation::exp, -magnitude(x["self"])));
  Term log_sigmoid = smaller(x["self"], 0) - tail;
  if (x.has("pos_weight")) log_sigmoid = log_sigmoid * ((x["pos_weight"] - 1) * x["target"] + 1);
  const Term loss = (1 - x["target"]) * x["self"] - log_sigmoid;
  return x.has("weight") ? loss * x["weight"] : loss;
}

void add_loss_rules(Rules& rules) {
  using X = const FormulaCall&;
  using E = const Term&;
  rules["mse_loss"] = loss_of_elements([](X /*x*/, E error) { return error * error; });
  rules["mse_loss_backward"] = gradient_of_loss([](X /*x*/, E error) { return error * 2; });
  rules["huber_loss"] = loss_of_elements([](X x, E error) { return huber_of(error, x["delta"]); });
  rules["huber_loss_backward"] = gradient_of_loss(
      [](X x, E error) { return smaller(larger(error, -x.number("delta")), x["delta"]); });
  rules["smooth_l1_loss"] = loss_of_elements([](X x, E error) {
    const Term size = magnitude(error);
    return where(size < x["beta"], 0.5 * size * size / x["beta"], size - x.number("beta") / 2);
  });
  rules["smooth_l1_loss_backward"] = gradient_of_loss([](X x, E error) {
    return where(magnitude(error) >= x["beta"], where(error > 0, 1, -1), error / x["beta"]);
  });
  rules["binary_cross_entropy_with_logits"] = loss_of_elements(logit_loss_of);
}

}  // namespace

void add_reduction_rules(Rules& rules) {
  rules["sum"] = rules["sum.dim_IntList"] = folding(Fold::sum);
  rules["mean"] = rules["mean.dim"] = folding(Fold::sum, /*is_mean=*/true);
  rules["max"] = rules["amax"] = folding(Fold::largest);
  rules["min"] = rules["amin"] = folding(Fold::smallest);
  rules["var.correction"] = rules["var_mean.correction"] = fused_rule(sketch_variance);
  rules["logsumexp"] = fused_rule(sketch_log_sum_exp);
  rules["linalg_vector_norm"] = length_by("ord");
  rules["norm.ScalarOpt_dim"] = rules["norm.Scalar"] = length_by("p");
  add_clipping_rules(rules);
  add_loss_rules(rules);
}

}  // namespace firesteel::detail::cpu
