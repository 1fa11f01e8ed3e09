#include "firesteel/metrics/classification/precision_recall.h"

#include <cmath>
#include <set>

#include "firesteel/metrics/labels.h"

namespace firesteel {
namespace {

using detail::ratio_or_zero;
using detail::Task;

struct Counts {
  at::Tensor hits;
  at::Tensor actual;
  at::Tensor predicted;
};

// All three scores are hits / (recall_share * true + (1 - recall_share) * predicted).
at::Tensor score(const Counts& counts, double recall_share) {
  return ratio_or_zero(counts.hits, counts.actual.to(at::kDouble) * recall_share +
                                        counts.predicted.to(at::kDouble) * (1 - recall_share));
}

double recall_share_of(const char* name, double beta) {
  if (!(beta > 0 && std::isfinite(beta))) detail::fail(name, "expected a beta above 0, got ", beta);
  return beta * beta / (1 + beta * beta);
}

Counts count_yeses(const detail::Labels& labels, int64_t dimension) {
  const at::Tensor actual = labels.actual == 1;
  const at::Tensor predicted = (labels.predicted == 1).logical_and(labels.actual >= 0);
  return {actual.logical_and(predicted).sum(dimension), actual.sum(dimension),
          predicted.sum(dimension)};
}

detail::Update count_classes(const ClassificationOptions& options) {
  return [options](MetricState& state, const MetricInput& input) {
    const detail::Labels labels = detail::read_labels(state, input, options);
    if (labels.task == Task::multilabel) {
      const Counts counts = count_yeses(labels, 0);
      state.add("hits", counts.hits);
      state.add("actual", counts.actual);
      state.add("predicted", counts.predicted);
      state.add("seen", (labels.actual >= 0).sum(0));
      return;
    }
    detail::tally_classes(state, labels);
  };
}

// The samples that were counted: in all, or for multilabel, for each label.
at::Tensor samples_seen(const MetricState& state) {
  const at::Tensor seen = state.contains("seen") ? state.at("seen") : state.at("actual").sum();
  if (seen.is_cpu() && !seen.any().item<bool>()) detail::too_few_samples();
  return seen;
}

Counts class_counts(const MetricState& state) {
  samples_seen(state);
  return {state.at("hits"), state.at("actual"), state.at("predicted")};
}

at::Tensor averaged_score(const MetricState& state, double recall_share, Averaging average) {
  const Counts counts = class_counts(state);
  if (average == Averaging::micro) {
    return score({counts.hits.sum(), counts.actual.sum(), counts.predicted.sum()}, recall_share);
  }
  at::Tensor scores = score(counts, recall_share);
  if (average == Averaging::none) return scores;
  if (average == Averaging::weighted)
    return ratio_or_zero((scores * counts.actual).sum(), counts.actual.sum());
  if (detail::task_of(state) == Task::multilabel) return scores.mean();
  return detail::mean_where(counts.actual + counts.predicted > 0, scores);
}

MetricDefinition mean_over_samples(const char* name, double recall_share,
                                   const ClassificationOptions& options) {
  if (!options.multilabel) detail::fail(name, "Averaging::samples needs .multilabel = true");
  const auto update = [=](MetricState& state, const MetricInput& input) {
    const detail::Labels labels = detail::read_labels(state, input, options);
    detail::add_terms(state, score(count_yeses(labels, 1), recall_share),
                      (labels.actual >= 0).any(1));
  };
  return detail::maskable(name, update, detail::mean_of_terms);
}

MetricDefinition scored(const char* name, double recall_share, std::optional<Averaging> average,
                        Averaging by_default, const ClassificationOptions& options) {
  detail::checked(options, name);
  if (average == Averaging::samples) return mean_over_samples(name, recall_share, options);
  return detail::maskable(name, count_classes(options), [=](const MetricState& state) {
    if (!average && detail::task_of(state) == Task::binary)
      return score(class_counts(state), recall_share)[1];
    return averaged_score(state, recall_share, average.value_or(by_default));
  });
}

Dict report_of(const MetricState& state, const ClassificationReportOptions& options,
               double recall_share) {
  const int64_t classes = detail::classes_of(state);
  const auto rows = [&](Averaging average) {
    return at::stack({averaged_score(state, 0, average), averaged_score(state, 1, average),
                      averaged_score(state, recall_share, average)},
                     -1)
        .cpu();
  };
  const auto entry = [&](const at::Tensor& row, const at::Tensor& support) {
    return Dict{{"precision", row[0]},
                {"recall", row[1]},
                {detail::concat('f', options.beta, "-score"), row[2]},
                {"support", support}};
  };
  const at::Tensor support = state.at("actual").cpu();
  const at::Tensor each = rows(Averaging::none);
  Dict report;
  for (int64_t c = 0; c < classes; ++c) {
    report[options.labels.empty() ? std::to_string(c) : options.labels[c]] =
        entry(each[c], support[c]);
  }
  report["macro avg"] = entry(rows(Averaging::macro), support.sum());
  report["weighted avg"] = entry(rows(Averaging::weighted), support.sum());
  return report;
}

MetricDefinition classification_report(const ClassificationReportOptions& report,
                                       ClassificationOptions options) {
  constexpr const char* kName = "ClassificationReport";
  if (const int64_t names = std::ssize(report.labels); names > 0) {
    const int64_t distinct = std::ssize(std::set(report.labels.begin(), report.labels.end()));
    if (distinct != names || options.num_classes.value_or(names) != names) {
      detail::fail(kName, "expected ", options.num_classes.value_or(names),
                   " distinct labels, got ", distinct);
    }
    options.num_classes = names;
  }
  return detail::maskable(
      kName, count_classes(detail::checked(options, kName)),
      [report, share = recall_share_of(kName, report.beta)](const MetricState& state) {
        return report_of(state, report, share);
      });
}

at::Tensor matthews(const MetricState& state) {
  const Counts counts = class_counts(state);
  const at::Tensor actual = counts.actual.to(at::kDouble);
  const at::Tensor predicted = counts.predicted.to(at::kDouble);
  const at::Tensor total = actual.sum();
  const auto spread = [&](const at::Tensor& sizes) { return (sizes * (total - sizes)).sum(); };
  return ratio_or_zero(counts.hits.sum() * total - (actual * predicted).sum(),
                       (spread(actual) * spread(predicted)).sqrt());
}

}  // namespace

Precision::Precision(std::optional<Averaging> average, const ClassificationOptions& options)
    : Metric(scored("Precision", 0, average, Averaging::none, options)) {}

Recall::Recall(std::optional<Averaging> average, const ClassificationOptions& options)
    : Metric(scored("Recall", 1, average, Averaging::none, options)) {}

Fbeta::Fbeta(double beta, std::optional<Averaging> average, const ClassificationOptions& options)
    : Metric(scored("Fbeta", recall_share_of("Fbeta", beta), average, Averaging::macro, options)) {}

ClassificationReport::ClassificationReport(const ClassificationReportOptions& report,
                                           const ClassificationOptions& options)
    : Metric(classification_report(report, options)) {}

MatthewsCorrCoef::MatthewsCorrCoef(const ClassificationOptions& options)
    : Metric(detail::maskable("MatthewsCorrCoef",
                              count_classes(detail::single_label(options, "MatthewsCorrCoef")),
                              matthews)) {}

SelectionRate::SelectionRate(const ClassificationOptions& options)
    : Metric(detail::maskable("SelectionRate",
                              count_classes(detail::checked(options, "SelectionRate")),
                              [](const MetricState& state) {
                                return ratio_or_zero(state.at("predicted"), samples_seen(state));
                              })) {}

}  // namespace firesteel
