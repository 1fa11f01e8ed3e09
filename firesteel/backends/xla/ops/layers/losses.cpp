#include <ATen/core/Reduction.h>

#include "firesteel/backends/xla/ops/support/families.h"
#include "firesteel/backends/xla/ops/support/positions.h"

namespace firesteel::detail::xla {
namespace {

Lazy reduced_loss(const Lazy& terms, int64_t reduction, ScalarType dtype) {
  if (reduction == at::Reduction::None) return terms.to(dtype);
  return (reduction == at::Reduction::Mean ? mean_over : reduce_sum)(terms, all_dims(terms), false)
      .to(dtype);
}

// The gradient that reaches each of `count` terms.
Lazy term_gradient(const Lazy& grad, int64_t reduction, int64_t count) {
  return reduction == at::Reduction::Mean ? widen(grad) / count : widen(grad);
}

// A loss of the difference, with one option.
void lower_regression(Lowerings& ops, const char* name, Lazy (*term)(Arg, Arg),
                      const char* backward, Lazy (*slope)(Arg, Arg)) {
  const auto difference_of = [](const Promotable& x, const Promotable& target) {
    const ScalarType dtype = result_type({x, target});
    return widen(x.to(dtype)) - widen(target.to(dtype));
  };
  ops.add(name, [=](Promotable x, Promotable target, int64_t reduction, double width) {
    require(width > 0, "a width above 0");
    const Lazy difference = difference_of(x, target);
    return reduced_loss(term(abs(difference), input(width, difference.dtype())), reduction,
                        result_type({x, target}));
  });
  ops.add(
      backward, [=](Arg grad, Promotable x, Promotable target, int64_t reduction, double width) {
        const Lazy difference = difference_of(x, target);
        const Lazy each = term_gradient(grad, reduction, difference.numel()).to(difference.dtype());
        return (each * slope(difference, input(width, difference.dtype()))).to(x.dtype());
      });
}

// What the negative log-likelihood picks. A comparison stands in for a gather and a scatter.
struct Picks {
  Picks(const Lazy& x, const Lazy& target, const Lazy& class_weights, int64_t ignored)
      : dim(x.rank() == 1 ? 0 : 1) {
    require(x.rank() > 0 && (target.dtype() == c10::kLong || target.dtype() == c10::kByte),
            "scores, and int64 classes");
    require_one_dtype({x, class_weights});
    const int64_t classes = x.size(dim);
    Shape samples(x.shape());
    samples.erase(samples.begin() + dim);
    require(classes > 0 && (target.shape() == IntArrayRef(samples) ||
                            (samples.empty() && target.numel() == 1)),
            "one class for each sample");
    const Lazy wanted = unsqueeze(reshape(target, samples).to(c10::kLong), dim);
    const Lazy counts = wanted != Scalar(ignored);
    check_later(counts & ((wanted < 0) | (wanted >= classes)),
                "every target to be one of the classes");
    const Lazy index = where(counts, wanted.to(c10::kInt), -1);
    is_target = index == iota(x.shape(), dim);
    weight = counts.to(opmath(x.dtype()));
    if (!class_weights.defined()) return;
    require(class_weights.numel() == classes, "one weight for each class");
    weight = where(counts, take(flatten(widen(class_weights)), 0, index), 0);
  }

  int64_t dim;
  Lazy is_target;
  Lazy weight;  // Of each sample, with the class dimension kept.
};

Lazies likelihood_loss(Arg x, Arg target, Arg class_weights, int64_t reduction, int64_t ignored) {
  const Picks picks(x, target, class_weights, ignored);
  const Lazy terms = -reduce_sum(where(picks.is_target, widen(x), 0), {picks.dim}) *
                     squeeze(picks.weight, picks.dim);
  if (reduction == at::Reduction::None && x.rank() > 1)
    return {terms.to(x.dtype()), zeros({}, x.dtype())};
  const Lazy total = reduce_sum(terms, all_dims(terms));
  const Lazy weight = reduce_sum(picks.weight, all_dims(picks.weight));
  return {(reduction == at::Reduction::Mean ? total / weight : total).to(x.dtype()),
          weight.to(x.dtype())};
}

Lazy likelihood_backward(Arg grad, Arg x, Arg target, Arg class_weights, int64_t reduction,
                         int64_t ignored, Arg total_weight) {
  const Picks picks(x, target, class_weights, ignored);
  Lazy each = grad.rank() > 0 && x.rank() > 1 ? unsqueeze(widen(grad), picks.dim) : widen(grad);
  if (reduction == at::Reduction::Mean) each = each / widen(total_weight);
  return where(picks.is_target, -each * picks.weight, 0).to(x.dtype());
}

Lazy as_rows(const Lazy& x) {
  require(x.rank() <= 2 && at_least_1d(x).size(-1) > 0, "a row of scores, or a batch of them");
  return reshape(x, {x.rank() == 2 ? x.size(0) : 1, at_least_1d(x).size(-1)});
}

// How far each other class comes within the margin of the target.
struct Margins {
  Margins(const Lazy& x, const Lazy& target, const Scalar& p, const Scalar& margin,
          const Lazy& class_weights) {
    const Lazy rows = as_rows(widen(x));
    require((p.toDouble() == 1 || p.toDouble() == 2) && target.rank() <= 1 &&
                target.numel() == rows.size(0),
            "one class for each sample, and a power of 1 or 2");
    const Lazy index = reshape(checked_positions(target, rows.size(1)), {rows.size(0), 1});
    is_target = index == iota(rows.shape(), 1);
    excess = where(is_target, 0, maximum(rows + margin - take_along(rows, 1, index), 0));
    scale = constant(1.0 / static_cast<double>(rows.size(1)), rows.dtype());
    if (!class_weights.defined()) return;
    require(class_weights.rank() <= 1 && class_weights.numel() == rows.size(1),
            "one weight for each class");
    scale = scale * take(flatten(widen(class_weights)), 0, index);
  }

  Lazy is_target;
  Lazy excess;
  Lazy scale;
};

// For several labels: `[sample, listed label, class]`. The list ends at its first negative entry.
struct LabelMargins {
  LabelMargins(const Lazy& x, const Lazy& target) {
    const Lazy rows = as_rows(widen(x));
    const Lazy labels = as_rows(target);
    require(labels.shape() == rows.shape() && labels.dtype() == c10::kLong,
            "a list of labels as long as the scores");
    check_later((labels < -1) | (labels >= rows.size(1)),
                "every target to be -1 or one of the classes");
    const Lazy listed = unsqueeze(cumulative_sum((labels < 0).to(c10::kInt), 1) == 0, 2);
    const Lazy index = maximum(labels.to(c10::kInt), 0);
    names = listed & (unsqueeze(index, 2) == iota({rows.size(1)}, 0));
    is_target = reduce_max(names, {1}, true);
    const Lazy gap = 1 - unsqueeze(take_along(rows, 1, index), 2) + unsqueeze(rows, 1);
    excess = where(listed & ~is_target, maximum(gap, 0), 0) / rows.size(1);
  }

  Lazy names;
  Lazy is_target;
  Lazy excess;
};

void lower_margin_losses(Lowerings& ops) {
  const auto per_sample = [](const Lazy& terms, const Lazy& x) {
    return x.rank() == 2 ? terms : reshape(terms, {});
  };
  const auto sample_gradient = [](const Lazy& grad, int64_t reduction, const Lazy& rows) {
    return reshape(term_gradient(grad, reduction, rows.size(0)), {grad.numel(), 1});
  };
  ops.add("multi_margin_loss", [=](Arg x, Arg target, Number p, Number margin, Arg weights,
                                   int64_t reduction) {
    const Margins m(x, target, p, margin, weights);
    const Lazy terms = reduce_sum((p.toDouble() == 1 ? m.excess : square(m.excess)) * m.scale, {1});
    return reduced_loss(reshape(terms, target.shape()), reduction, x.dtype());
  });
  ops.add("multi_margin_loss_backward", [=](Arg grad, Arg x, Arg target, Number p, Number margin,
                                            Arg weights, int64_t reduction) {
    const Margins m(x, target, p, margin, weights);
    const Lazy slope = (p.toDouble() == 1 ? sign(m.excess) : 2 * m.excess) * m.scale;
    const Lazy all = where(m.is_target, -reduce_sum(slope, {1}, true), slope);
    return reshape(all * sample_gradient(grad, reduction, all), x.shape()).to(x.dtype());
  });
  ops.add("multilabel_margin_loss_forward", [=](Arg x, Arg target, int64_t reduction) {
    const LabelMargins m(x, target);
    return Lazies{reduced_loss(per_sample(reduce_sum(m.excess, {1, 2}), x), reduction, x.dtype()),
                  reshape(m.is_target, target.shape()).to(x.dtype())};
  });
  ops.add("multilabel_margin_loss_backward", [=](Arg grad, Arg x, Arg target, int64_t reduction,
                                                 Unused) {
    const LabelMargins m(x, target);
    const Lazy slope = sign(m.excess) / m.excess.size(2);
    const Lazy all = reduce_sum(slope - where(m.names, reduce_sum(slope, {2}, true), 0), {1});
    return reshape(all * sample_gradient(grad, reduction, all), x.shape()).to(x.dtype());
  });
}

Lazy weighted(const Lazy& terms, const Lazy& weight) {
  return weight.defined() ? terms * broadcast_to(weight.to(terms.dtype()), terms.shape()) : terms;
}

}  // namespace

void lower_losses(Lowerings& ops) {
  lower_margin_losses(ops);
  for (const int64_t least : {1, 4}) {
    ops.add(least == 1 ? "nll_loss_forward" : "nll_loss2d_forward",
            [=](Arg x, Arg target, Arg weights, int64_t reduction, int64_t ignored) {
              require(x.rank() >= least && x.rank() <= std::max<int64_t>(least, 2),
                      "scores of the operator's rank");
              return likelihood_loss(x, target, weights, reduction, ignored);
            });
  }
  ops.add({"nll_loss_backward", "nll_loss2d_backward"}, likelihood_backward);
  ops.add("mse_loss", [](Promotable x, Promotable target, int64_t reduction) {
    const ScalarType dtype = result_type({x, target});
    return reduced_loss(square(widen(x.to(dtype)) - widen(target.to(dtype))), reduction, dtype);
  });
  ops.add("mse_loss_backward", [](Arg grad, Promotable x, Promotable target, int64_t reduction) {
    const ScalarType dtype = result_type({x, target});
    const Lazy difference = widen(x.to(dtype)) - widen(target.to(dtype));
    return (2 * difference * term_gradient(grad.to(dtype), reduction, difference.numel()))
        .to(x.dtype());
  });
  lower_regression(
      ops, "smooth_l1_loss",
      [](Arg size, Arg beta) {
        return where(size < beta, 0.5 * size * size / beta, size - 0.5 * beta);
      },
      "smooth_l1_loss_backward",
      [](Arg difference, Arg beta) { return clamp(difference / beta, -1, 1); });
  lower_regression(
      ops, "huber_loss",
      [](Arg size, Arg delta) {
        return where(size < delta, 0.5 * size * size, delta * (size - 0.5 * delta));
      },
      "huber_loss_backward",
      [](Arg difference, Arg delta) { return clamp(difference, -delta, delta); });
  ops.add("binary_cross_entropy", [](Arg x, Arg target, Arg weight, int64_t reduction) {
    constexpr double kLeastLog = -100;
    require(x.type() == target.type(), "a target like the input");
    const Lazy p = widen(x);
    const Lazy y = widen(target);
    check_later(~((minimum(p, y) >= 0) & (maximum(p, y) <= 1)),
                "inputs and targets between 0 and 1");
    const Lazy terms = (y - 1) * maximum(log1p(-p), kLeastLog) - y * maximum(log(p), kLeastLog);
    return reduced_loss(weighted(terms, weight), reduction, x.dtype());
  });
  ops.add("binary_cross_entropy_backward", [](Arg grad, Arg x, Arg target, Arg weight,
                                              int64_t reduction) {
    const Lazy p = widen(x);
    const Lazy slope = (p - widen(target)) / maximum(p * (1 - p), 1e-12);
    return (weighted(slope, weight) * term_gradient(grad, reduction, x.numel())).to(x.dtype());
  });
}

}  // namespace firesteel::detail::xla
