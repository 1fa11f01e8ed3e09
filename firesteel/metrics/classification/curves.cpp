#include "firesteel/metrics/classification/curves.h"

#include <algorithm>
#include <limits>

#include "firesteel/metrics/labels.h"

namespace firesteel {
namespace {

using detail::Samples;
using detail::Task;

enum class Columns : uint8_t { as_in_options, are_labels };

// Stores scores of [samples, classes], with classes of [samples] or yeses of the scores' shape.
detail::Update store_scores(const ClassificationOptions& options, Columns columns) {
  return [=](MetricState& state, const MetricInput& input) {
    detail::require_pair(input);
    at::Tensor scores = detail::widen(input.y_pred);
    const bool has_classes = scores.dim() == input.y.dim() + 1 && input.y.dim() > 0;
    Task task = Task::binary;
    int64_t classes = 2;
    if (options.multilabel || (columns == Columns::are_labels && !has_classes &&
                               scores.dim() == 2 && scores.size(1) > 1)) {
      task = Task::multilabel;
      classes = detail::require_label_columns(input, options.num_classes);
    } else if (has_classes && scores.size(1) != 1) {
      task = Task::multiclass;
      classes = detail::require_class_scores(input, options.num_classes);
      if (options.logits) state.add("logit_rows", input.y.numel());
    } else if ((has_classes ? scores.squeeze(1) : scores).sizes() != input.y.sizes()) {
      detail::expected(
          "y_pred of the shape of y, or of shape [N, C, ...] for y of shape [N, ...], got ",
          scores.sizes(), " and ", input.y.sizes());
    }
    detail::fix_task(state, task, classes);
    at::Tensor actual = detail::read_targets(state, input, task == Task::multiclass ? classes : 2,
                                             options.ignore_index);
    actual = task == Task::multilabel ? detail::classes_last(actual) : actual.reshape({-1, 1});
    scores = task == Task::binary ? scores.reshape({-1, 1}) : detail::classes_last(scores);
    const at::Tensor counts = actual >= 0;
    state.reject(scores.isnan().logical_and(counts), "scores in y_pred that are not NaN");
    detail::store_samples(state, {scores, actual}, counts.any(1));
  };
}

bool has_logits(const MetricState& state) {
  if (detail::task_of(state) != Task::multiclass) return false;
  const at::Tensor scores = detail::stored_samples(state).y_pred;
  return state.contains("logit_rows") || (scores < 0).logical_or(scores > 1).any().item<bool>();
}

// log(p / (1 - p)) of each class's softmax p. It ranks as p does, and still tells samples apart
// where p rounds to 1. The sums run over sorted logits, so that equal odds round equally.
at::Tensor log_odds(const at::Tensor& logits) {
  const at::Tensor top = logits.amax(1, /*keepdim=*/true);
  const at::Tensor shifted = (logits - top).masked_fill(logits == top, 0);  // It may be infinite.
  const at::Tensor rest = std::get<0>(shifted.sort(1)).slice(1, 0, -1);
  const at::Tensor without_own =
      (rest.exp().sum(1, /*keepdim=*/true) - shifted.exp()).clamp_min(0).log1p();
  return at::where(shifted == 0, -rest.logsumexp(1, /*keepdim=*/true), shifted - without_own);
}

// Scores, and 1, 0 or -1 for yes, no or left out. Both are [samples, classes].
Samples scores_and_yeses(const MetricState& state) {
  Samples samples = detail::stored_samples(state);
  if (detail::task_of(state) != Task::multiclass) return samples;
  samples.y = (samples.y == at::arange(detail::classes_of(state))).to(at::kChar);
  if (!has_logits(state)) return samples;
  const at::Tensor logits =
      state.at("y_pred").to(at::kDouble, /*non_blocking=*/false, /*copy=*/true);
  // Format 1 stored their softmax.
  if (state.contains("logit_rows"))
    logits.slice(0, 0, logits.size(0) - state.at("logit_rows").item<int64_t>()).log_();
  samples.y_pred = log_odds(logits.index({state.at("keep")}));
  return samples;
}

// For each distinct score, from the highest: the yeses and noes that score at least that.
struct Sweep {
  at::Tensor thresholds;
  at::Tensor yeses;
  at::Tensor noes;
};

Sweep sweep(const at::Tensor& all_scores, const at::Tensor& all_yeses) {
  const at::Tensor counts = all_yeses >= 0;
  const auto [scores, order] = all_scores.masked_select(counts).sort(0, /*descending=*/true);
  const at::Tensor is_last = at::ones_like(scores, at::kBool);
  is_last.slice(0, 0, -1).copy_(scores.slice(0, 0, -1) != scores.slice(0, 1));
  const at::Tensor ends = is_last.nonzero().squeeze(1);
  const at::Tensor yeses =
      all_yeses.masked_select(counts).take(order).cumsum(0, at::kDouble).take(ends);
  return {scores.take(ends).to(at::kDouble), yeses, ends + 1 - yeses};
}

at::Tensor single(double value) { return at::full({1}, value, at::kDouble); }
at::Tensor from_zero(const at::Tensor& values) { return at::cat({single(0), values}); }

at::Tensor recalls_of(const Sweep& points) {
  const bool any = points.yeses.any().item<bool>();
  return any ? points.yeses / points.yeses[-1] : at::ones_like(points.yeses);
}

at::Tensor precisions_of(const Sweep& points) {
  return points.yeses / (points.yeses + points.noes);
}

at::Tensor area_under_roc(const Sweep& points) {
  const at::Tensor yeses = from_zero(points.yeses);
  const at::Tensor noes = from_zero(points.noes);
  return at::trapezoid(yeses, noes) / (yeses[-1] * noes[-1]);
}

at::Tensor average_precision(const Sweep& points, const at::Tensor& at_recalls) {
  const at::Tensor recalls = recalls_of(points);
  const at::Tensor precisions = precisions_of(points);
  if (at_recalls.numel() == 0) return (from_zero(recalls).diff() * precisions).sum();
  const at::Tensor reached =
      at::cat({precisions, single(0)}).take(at::searchsorted(recalls, at_recalls));
  return (from_zero(at_recalls).diff() * reached).sum();
}

at::Tensor averaged_area(const MetricState& state, Averaging average,
                         const std::function<at::Tensor(const Sweep&)>& area) {
  const auto [scores, yeses] = scores_and_yeses(state);
  if (detail::task_of(state) == Task::binary || average == Averaging::micro)
    return area(sweep(scores, yeses));
  const int64_t dimension = average == Averaging::samples ? 0 : 1;
  at::Tensor areas = at::empty({scores.size(dimension)}, at::kDouble);
  for (int64_t i = 0; i < areas.numel(); ++i) {
    areas[i] = area(sweep(scores.select(dimension, i), yeses.select(dimension, i)));
  }
  if (average == Averaging::none) return areas;
  if (average != Averaging::weighted) return areas.mean();
  const at::Tensor support = (yeses == 1).sum(0);
  return detail::ratio_or_zero(detail::zero_unless(support > 0, areas * support).sum(),
                               support.sum());
}

MetricDefinition precision_area(const char* name, MeanAveragePrecisionOptions precision,
                                const ClassificationOptions& options, Columns columns) {
  for (const double recall : precision.rec_thresholds) {
    if (!(recall >= 0 && recall <= 1))
      detail::fail(name, "expected rec_thresholds from 0 to 1, got ", recall);
  }
  std::ranges::sort(precision.rec_thresholds);
  return detail::maskable(
      name, store_scores(detail::checked(options, name), columns),
      [precision](const MetricState& state) {
        const at::Tensor recalls = at::tensor(precision.rec_thresholds, at::kDouble);
        return averaged_area(state, precision.class_mean, [&](const Sweep& points) {
          return average_precision(points, recalls);
        });
      });
}

MetricDefinition curve(const char* name, const ClassificationOptions& options,
                       Value::List (*draw)(const Sweep&)) {
  ClassificationOptions two = detail::single_label(options, name);
  if (two.num_classes.value_or(2) != 2)
    detail::fail(name, "expected 2 classes, got ", *two.num_classes);
  two.num_classes = 2;
  return detail::maskable(name, store_scores(two, Columns::as_in_options),
                          [draw](const MetricState& state) {
                            const auto [scores, yeses] = scores_and_yeses(state);
                            Sweep points = sweep(scores.select(1, -1), yeses.select(1, -1));
                            if (has_logits(state)) points.thresholds = points.thresholds.sigmoid();
                            return draw(points);
                          });
}

Value::List roc_curve(const Sweep& points) {
  // A point in the middle of two equal steps adds nothing to the curve.
  const at::Tensor is_corner = at::ones_like(points.yeses, at::kBool);
  if (is_corner.numel() > 2)
    is_corner.slice(0, 1, -1).copy_(points.yeses.diff(2).logical_or(points.noes.diff(2)));
  const auto rates = [&](const at::Tensor& counts) {
    return from_zero(counts.masked_select(is_corner)) / counts[-1];
  };
  return {rates(points.noes), rates(points.yeses),
          at::cat({single(std::numeric_limits<double>::infinity()),
                   points.thresholds.masked_select(is_corner)})};
}

Value::List precision_recall_curve(const Sweep& points) {
  return {at::cat({precisions_of(points).flip(0), single(1)}),
          from_zero(recalls_of(points)).flip(0), points.thresholds.flip(0)};
}

}  // namespace

ROC_AUC::ROC_AUC(Averaging average, const ClassificationOptions& options)
    : Metric(detail::maskable(
          "ROC_AUC", store_scores(detail::checked(options, "ROC_AUC"), Columns::are_labels),
          [average](const MetricState& state) {
            return averaged_area(state, average, area_under_roc);
          })) {}

AveragePrecision::AveragePrecision(Averaging average, const ClassificationOptions& options)
    : Metric(precision_area("AveragePrecision", {.class_mean = average}, options,
                            Columns::are_labels)) {}

MeanAveragePrecision::MeanAveragePrecision(MeanAveragePrecisionOptions precision,
                                           const ClassificationOptions& options)
    : Metric(precision_area("MeanAveragePrecision", std::move(precision), options,
                            Columns::as_in_options)) {}

RocCurve::RocCurve(const ClassificationOptions& options)
    : Metric(curve("RocCurve", options, roc_curve)) {}

PrecisionRecallCurve::PrecisionRecallCurve(const ClassificationOptions& options)
    : Metric(curve("PrecisionRecallCurve", options, precision_recall_curve)) {}

}  // namespace firesteel
