#include "firesteel/metrics/accuracy.h"

#include "firesteel/metrics/labels.h"

namespace firesteel {
namespace {

void count_hits(MetricState& state, const detail::Labels& labels) {
  if (labels.task == detail::Task::multilabel) {
    const at::Tensor counts = labels.actual >= 0;
    const at::Tensor wrong = (labels.predicted != labels.actual).logical_and(counts);
    detail::add_terms(state, ~wrong.any(1), counts.any(1));
  } else if (labels.actual.is_cpu()) {
    const at::Tensor predicted = labels.predicted.contiguous();
    const at::Tensor actual = labels.actual.contiguous();
    const auto* guess = predicted.const_data_ptr<int64_t>();
    const auto* truth = actual.const_data_ptr<int64_t>();
    int64_t hits = 0;
    int64_t count = 0;
    for (int64_t i = 0, samples = actual.numel(); i < samples; ++i) {
      hits += guess[i] == truth[i] ? 1 : 0;
      count += truth[i] >= 0 ? 1 : 0;
    }
    state.add("sum", hits);
    state.add("count", count);
  } else {
    state.add("sum", (labels.predicted == labels.actual).sum());
    state.add("count", (labels.actual >= 0).sum());
  }
}

MetricDefinition top_k_accuracy(int64_t k, const ClassificationOptions& options) {
  constexpr const char* kName = "TopKCategoricalAccuracy";
  if (k < 1) detail::fail(kName, "expected k of at least 1, got ", k);
  detail::single_label(options, kName);
  const auto update = [=](MetricState& state, const MetricInput& input) {
    const int64_t classes = detail::require_class_scores(input, options.num_classes);
    detail::fix_task(state, detail::Task::multiclass, classes);
    const at::Tensor actual =
        detail::read_targets(state, input, classes, options.ignore_index).reshape({-1, 1});
    const at::Tensor scores = detail::classes_last(input.y_pred);
    const at::Tensor own = scores.gather(1, actual.clamp_min(0));
    const at::Tensor index = at::arange(classes, actual.options());
    // Written with `<`, so that a NaN score is never a hit.
    const at::Tensor behind = at::where(index > actual, scores < own, scores <= own);
    const at::Tensor ahead = (~behind).sum(1);
    detail::add_terms(state, ahead < k, actual.squeeze(1) >= 0);
  };
  return {.name = kName, .update = update, .compute = detail::mean_of_terms, .takes_mask = true};
}

}  // namespace

Accuracy::Accuracy(const ClassificationOptions& options)
    : Metric({.name = "Accuracy",
              .update =
                  [options = detail::checked(options, "Accuracy")](MetricState& state,
                                                                   const MetricInput& input) {
                    count_hits(state,
                               detail::read_labels(state, input, options, detail::Classes::open));
                  },
              .compute = detail::mean_of_terms,
              .takes_mask = true}) {}

TopKCategoricalAccuracy::TopKCategoricalAccuracy(int64_t k, const ClassificationOptions& options)
    : Metric(top_k_accuracy(k, options)) {}

}  // namespace firesteel
