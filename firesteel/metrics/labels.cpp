#include "firesteel/metrics/labels.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "firesteel/metrics/step_notes.h"

namespace firesteel::detail {
namespace {

constexpr std::string_view kTask = "the task (0 binary, 1 multiclass, 2 multilabel)";
constexpr std::string_view kClasses = "the number of classes";

std::string wanted_labels(std::string_view tensor, int64_t classes) {
  if (classes == 0) return concat("whole labels of at least 0 in ", tensor);
  return concat("labels from 0 to ", classes - 1, " in ", tensor,
                classes == 2 ? " (for more, set .num_classes)" : "");
}

at::Tensor is_label(const at::Tensor& labels, int64_t classes) {
  return classes == 0 ? labels >= 0 : (labels >= 0).logical_and(labels < classes);
}

// As at::argmax: the first of equal scores wins, and NaN beats all.
int64_t best_class(const float* scores, int64_t classes) {
  using Floats [[gnu::vector_size(32)]] = float;
  using Ints [[gnu::vector_size(32)]] = int32_t;
  constexpr int32_t kLanes = 8;
  Floats lane_highest = Floats{} - std::numeric_limits<float>::infinity();
  Ints lane_best{};
  Ints lane_nan{};
  int32_t c = 0;
  for (Ints index{0, 1, 2, 3, 4, 5, 6, 7}; c + kLanes <= classes; c += kLanes, index += kLanes) {
    Floats some;
    std::memcpy(&some, scores + c, sizeof(some));
    lane_nan |= some != some;  // NOLINT(misc-redundant-expression)
    lane_best = some > lane_highest ? index : lane_best;
    lane_highest = some > lane_highest ? some : lane_highest;
  }
  int64_t best = 0;
  float highest = scores[0];
  bool has_nan = false;
  const auto consider = [&](int64_t index, float score) {
    best = score == highest ? std::min(best, index) : score > highest ? index : best;
    highest = std::max(highest, score);
  };
  for (int lane = 0; lane < kLanes; ++lane) {
    has_nan |= lane_nan[lane] != 0;
    consider(lane_best[lane], lane_highest[lane]);
  }
  for (; c < classes; ++c) {
    has_nan |= std::isnan(scores[c]);
    consider(c, scores[c]);
  }
  if (!has_nan) return best;
  return std::find_if(scores, scores + classes, [](float x) { return std::isnan(x); }) - scores;
}

// A row with a NaN is a miss, or a model that gives only NaN would be right about all of class 0.
at::Tensor best_classes(const at::Tensor& scores, const at::Tensor& actual) {
  const auto [highest, best] = scores.max(1);
  return at::where(highest.isnan().logical_and(best == actual), (best + 1) % scores.size(1), best);
}

// The commonest batch, in one pass and with no operator calls. Nothing if a label is out of range.
std::optional<Labels> read_on_host(const MetricInput& input, std::optional<int64_t> ignore_index) {
  constexpr int64_t kWorthThreads = 1 << 17;
  const at::Tensor& scores = input.y_pred;
  if (!scores.is_cpu() || scores.dim() != 2 || scores.scalar_type() != at::kFloat ||
      input.y.scalar_type() != at::kLong || input.mask.defined() || !scores.is_contiguous() ||
      !input.y.is_contiguous() || scores.numel() > kWorthThreads) {
    return std::nullopt;
  }
  const int64_t samples = scores.size(0);
  const int64_t classes = scores.size(1);
  Labels labels{Task::multiclass, classes, at::empty({samples}, at::kLong),
                at::empty({samples}, at::kLong)};
  auto* predicted = labels.predicted.mutable_data_ptr<int64_t>();
  auto* actual = labels.actual.mutable_data_ptr<int64_t>();
  const auto* rows = scores.const_data_ptr<float>();
  const auto* y = input.y.const_data_ptr<int64_t>();
  for (int64_t i = 0; i < samples; ++i) {
    const bool ignored = y[i] == ignore_index;
    if (!ignored && (y[i] < 0 || y[i] >= classes)) return std::nullopt;
    actual[i] = ignored ? -1 : y[i];
    const float* row = rows + i * classes;
    const int64_t best = best_class(row, classes);
    predicted[i] = std::isnan(row[best]) && best == y[i] ? (best + 1) % classes : best;
  }
  return labels;
}

at::Tensor read_predictions(MetricState& state, const at::Tensor& y_pred, const at::Tensor& counts,
                            int64_t classes, const ClassificationOptions& options) {
  if (!y_pred.is_floating_point() || classes > 2) {
    const at::Tensor labels = y_pred.to(at::kLong);
    at::Tensor valid = is_label(labels, classes);
    if (y_pred.is_floating_point()) valid = valid.logical_and(labels == y_pred);
    state.reject(counts.logical_and(~valid), wanted_labels("y_pred", classes));
    return labels.masked_fill(~valid, 0);
  }
  const at::Tensor scores = widen(y_pred);
  if (options.logits) {
    state.reject(counts.logical_and(scores.isnan()), "logits in y_pred that are not NaN");
    return (scores > std::log(options.threshold / (1 - options.threshold))).to(at::kLong);
  }
  state.reject(counts.logical_and(~(scores >= 0).logical_and(scores <= 1)),
               "probabilities in y_pred (for logits, set .logits = true)");
  return (scores > options.threshold).to(at::kLong);
}

// A masked language model is asked for a few tokens that it is shown, and never for this many.
void reject_unshifted(MetricState& state, const at::Tensor& labels, const at::Tensor& token_ids) {
  constexpr int64_t kNoAccident = 8;
  const at::Tensor counted = labels >= 0;
  const at::Tensor differs = (labels != token_ids).logical_and(counted).any();
  state.reject(
      (counted.sum() >= kNoAccident).logical_and(~differs),
      "labels that line up with the logits, but they repeat the input's tokens, as a causal "
      "model's do before it shifts them; put the shifted labels in the batch as 'target', "
      "or shift them with with_transform");
}

}  // namespace

ClassificationOptions checked(const ClassificationOptions& options, std::string_view metric) {
  if (!(options.threshold >= 0 && options.threshold <= 1)) {
    fail(metric, "expected a threshold from 0 to 1, got ", options.threshold);
  }
  if (options.num_classes.value_or(2) < 2) {
    fail(metric, "expected at least 2 classes, got ", *options.num_classes);
  }
  return options;
}

ClassificationOptions single_label(const ClassificationOptions& options, std::string_view metric) {
  if (options.multilabel)
    fail(metric, "expected one label for each sample, got .multilabel = true");
  return checked(options, metric);
}

void tally_classes(MetricState& state, const Labels& labels) {
  state.tally("hits", labels.actual.masked_fill(labels.actual != labels.predicted, -1),
              labels.classes);
  state.tally("actual", labels.actual, labels.classes);
  state.tally("predicted", labels.predicted.masked_fill(labels.actual < 0, -1), labels.classes);
}

at::Tensor mean_where(const at::Tensor& present, const at::Tensor& values) {
  return ratio_or_zero(zero_unless(present, values).sum(), present.sum());
}

int64_t require_label_columns(const MetricInput& input, std::optional<int64_t> num_classes) {
  const auto shape = input.y_pred.sizes();
  if (shape != input.y.sizes() || shape.size() < 2 || shape[1] < 1 ||
      num_classes.value_or(shape[1]) != shape[1]) {
    expected("y_pred and y of one shape [N, ", num_classes ? concat(*num_classes) : "L",
             ", ...], got ", shape, " and ", input.y.sizes());
  }
  return shape[1];
}

void fix_task(MetricState& state, Task task, int64_t classes) {
  state.fix(kTask, static_cast<int64_t>(task));
  state.fix(kClasses, classes);
}

Task task_of(const MetricState& state) { return static_cast<Task>(state.fixed(kTask)); }
int64_t classes_of(const MetricState& state) { return state.fixed(kClasses); }

at::Tensor classes_last(const at::Tensor& tensor) {
  return tensor.movedim(1, -1).reshape({-1, tensor.size(1)});
}

int64_t require_class_scores(const MetricInput& input, std::optional<int64_t> num_classes) {
  require_pair(input);
  const auto scores = input.y_pred.sizes();
  const auto labels = input.y.sizes();
  if (labels.empty() || scores.size() != labels.size() + 1 || scores[0] != labels[0] ||
      scores[1] < 1 || scores.slice(2) != labels.slice(1)) {
    expected("y_pred of shape [N, C, ...] and y of shape [N, ...], got ", scores, " and ", labels);
  }
  if (num_classes.value_or(scores[1]) != scores[1]) {
    expected("scores for ", *num_classes, " classes, got y_pred of shape ", scores);
  }
  return scores[1];
}

at::Tensor read_targets(MetricState& state, const MetricInput& input, int64_t classes,
                        std::optional<int64_t> ignore_index) {
  const at::Tensor labels = input.y.to(at::kLong);
  at::Tensor keep = mask_of(input, labels.sizes());
  if (ignore_index) keep = both(keep, labels != *ignore_index);
  if (const StepNotes* const notes = input.notes; notes != nullptr && input.y.is_same(notes->y)) {
    if (notes->is_as_scored) keep = both(keep, labels != -100);
    if (notes->token_ids.defined()) reject_unshifted(state, labels, notes->token_ids);
  }
  at::Tensor valid = is_label(labels, classes);
  if (input.y.is_floating_point()) valid = valid.logical_and(labels == input.y);
  state.reject(both(keep, ~valid), wanted_labels("y", classes));
  return labels.masked_fill(~both(keep, valid), -1);
}

Labels read_labels(MetricState& state, const MetricInput& input,
                   const ClassificationOptions& options, Classes mode) {
  require_pair(input);
  const bool has_class_dimension = input.y_pred.dim() == input.y.dim() + 1 && input.y.dim() > 0;
  if (!options.multilabel && has_class_dimension && input.y_pred.size(1) != 1) {
    const int64_t classes = require_class_scores(input, options.num_classes);
    if (input.mask.defined()) mask_of(input, input.y.sizes());
    fix_task(state, Task::multiclass, classes);
    if (auto labels = read_on_host(input, options.ignore_index)) return *std::move(labels);
    const at::Tensor scores =
        input.y_pred.scalar_type() == at::kBool ? input.y_pred.to(at::kByte) : input.y_pred;
    const at::Tensor actual = read_targets(state, input, classes, options.ignore_index);
    return {Task::multiclass, classes, best_classes(scores, actual).flatten(), actual.flatten()};
  }

  const at::Tensor y_pred =
      has_class_dimension && !options.multilabel ? input.y_pred.squeeze(1) : input.y_pred;
  if (options.multilabel) {
    require_label_columns(input, options.num_classes);
  } else if (y_pred.sizes() != input.y.sizes()) {
    expected("y_pred of the shape of y, or of shape [N, C, ...] for y of shape [N, ...], got ",
             input.y_pred.sizes(), " and ", input.y.sizes());
  }
  if (input.mask.defined()) mask_of(input, input.y.sizes());
  const bool open = mode == Classes::open && !y_pred.is_floating_point();
  const int64_t values = options.multilabel ? 2 : options.num_classes.value_or(open ? 0 : 2);
  const Task task = options.multilabel ? Task::multilabel
                    : values > 2       ? Task::multiclass
                                       : Task::binary;
  const int64_t classes = options.multilabel ? y_pred.size(1) : std::max<int64_t>(values, 2);
  fix_task(state, task, classes);
  const at::Tensor actual = read_targets(state, input, values, options.ignore_index);
  const at::Tensor predicted = read_predictions(state, y_pred, actual >= 0, values, options);
  if (options.multilabel) return {task, classes, classes_last(predicted), classes_last(actual)};
  return {task, classes, predicted.flatten(), actual.flatten()};
}

}  // namespace firesteel::detail
