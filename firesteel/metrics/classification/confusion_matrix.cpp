#include "firesteel/metrics/classification/confusion_matrix.h"

#include "firesteel/metrics/labels.h"
#include "firesteel/metrics/node.h"

namespace firesteel {
namespace {

using detail::ratio_or_zero;

// A sample that is left out has the true class -1, and so falls below the first cell.
detail::Update count_cells(const ClassificationOptions& options) {
  return [options](MetricState& state, const MetricInput& input) {
    const detail::Labels labels = detail::read_labels(state, input, options);
    state.tally("cells", at::add(labels.predicted, labels.actual, labels.classes),
                labels.classes * labels.classes);
  };
}

at::Tensor counted_cells(const MetricState& state) {
  const at::Tensor cells = state.at("cells");
  if (cells.is_cpu() && !cells.any().item<bool>()) detail::too_few_samples();
  return cells;
}

at::Tensor matrix_of(const MetricState& state) {
  return counted_cells(state).reshape({detail::classes_of(state), -1});
}

ClassificationOptions with_classes(const char* name, int64_t classes,
                                   ClassificationOptions options) {
  if (options.num_classes.value_or(classes) != classes) {
    detail::fail(name, "expected one number of classes, got ", classes, " and ",
                 *options.num_classes);
  }
  options.num_classes = classes;
  return detail::checked(options, name);
}

Metric confusion_matrix(int64_t classes, Normalize normalize,
                        const ClassificationOptions& options) {
  constexpr const char* kName = "ConfusionMatrix";
  MetricDefinition definition = detail::maskable(
      kName, count_cells(with_classes(kName, classes, detail::single_label(options, kName))),
      matrix_of);
  definition.reset = [classes](MetricState& state) { state.fix("num_classes", classes); };
  Metric counts(std::move(definition));
  if (normalize == Normalize::none) return counts;
  return detail::derive(kName, {counts}, [normalize](const Value::List& parts) {
    const auto& matrix = parts[0].as<at::Tensor>();
    if (normalize == Normalize::samples) return ratio_or_zero(matrix, matrix.sum());
    return ratio_or_zero(matrix,
                         matrix.sum(normalize == Normalize::recall ? 1 : 0, /*keepdim=*/true));
  });
}

MetricDefinition multilabel_matrix(int64_t classes, bool normalized,
                                   ClassificationOptions options) {
  constexpr const char* kName = "MultiLabelConfusionMatrix";
  options.multilabel = true;
  const auto update = [options = with_classes(kName, classes, options)](MetricState& state,
                                                                        const MetricInput& input) {
    const detail::Labels labels = detail::read_labels(state, input, options);
    const at::Tensor cell = at::add(labels.predicted, labels.actual, 2).unsqueeze(2);
    state.add("cells", (cell == at::arange(4, cell.options())).sum(0));
  };
  return detail::maskable(kName, update, [normalized](const MetricState& state) {
    const at::Tensor cells = counted_cells(state);
    return (normalized ? ratio_or_zero(cells, cells.sum(1, /*keepdim=*/true)) : cells)
        .reshape({-1, 2, 2});
  });
}

// Each class's value, from its hits and its numbers of true and predicted samples.
using ClassFormula = at::Tensor (*)(const at::Tensor& hits, const at::Tensor& actual,
                                    const at::Tensor& predicted);

Metric counts_of(const ConfusionMatrix& cm) {
  const auto& node = detail::MetricAccess::node(cm);
  return detail::MetricAccess::wrap(node->children().empty() ? node : node->children().front());
}

Metric by_class(const char* name, const ConfusionMatrix& cm, std::optional<int64_t> left_out,
                bool average, ClassFormula formula) {
  const Metric counts = counts_of(cm);
  const int64_t classes = detail::MetricAccess::node(counts)->state().fixed("num_classes");
  if (left_out && (*left_out < 0 || *left_out >= classes)) {
    detail::fail(name, "expected an ignore_index from 0 to ", classes - 1, ", got ", *left_out,
                 "; to leave out samples, give it to the ConfusionMatrix");
  }
  return detail::derive(name, {counts}, [=](const Value::List& parts) {
    const auto& matrix = parts[0].as<at::Tensor>();
    const auto shown = [&](const at::Tensor& all) {
      return left_out ? at::cat({all.slice(0, 0, left_out), all.slice(0, *left_out + 1)}) : all;
    };
    const at::Tensor actual = shown(matrix.sum(1));
    const at::Tensor predicted = shown(matrix.sum(0));
    const at::Tensor values = formula(shown(matrix.diagonal()), actual, predicted);
    return average ? detail::mean_where(actual + predicted > 0, values) : values;
  });
}

at::Tensor overlap(const at::Tensor& hits, const at::Tensor& actual, const at::Tensor& predicted) {
  return ratio_or_zero(hits, actual + predicted - hits);
}

at::Tensor kappa(const at::Tensor& matrix, KappaWeights weights) {
  const at::Tensor actual = matrix.sum(1);
  const at::Tensor predicted = matrix.sum(0);
  const at::Tensor place = (actual + predicted > 0).cumsum(0, at::kDouble);
  const at::Tensor distance = (place.unsqueeze(1) - place).abs();
  const at::Tensor cost = weights == KappaWeights::linear ? distance : distance.square();
  const at::Tensor chance = actual.unsqueeze(1) * predicted / matrix.sum();
  return 1 - (cost * matrix).sum() / (cost * chance).sum();
}

// With no weights, three counts for each class take the place of the matrix.
MetricDefinition plain_kappa(const ClassificationOptions& options) {
  const auto update = [options](MetricState& state, const MetricInput& input) {
    detail::tally_classes(state, detail::read_labels(state, input, options));
  };
  return detail::maskable("CohenKappa", update, [](const MetricState& state) {
    const auto count = [&](const char* name,
                           const std::function<at::Tensor(const at::Tensor&)>& of_matrix) {
      if (!state.contains("cells")) return state.at(name).to(at::kDouble);
      // The part of an epoch that format 1 saved.
      const at::Tensor earlier = of_matrix(matrix_of(state)).to(at::kDouble);
      return state.contains(name) ? state.at(name) + earlier.to(state.at(name).device()) : earlier;
    };
    const at::Tensor hits =
        count("hits", [](const at::Tensor& matrix) { return matrix.diagonal(); });
    const at::Tensor actual =
        count("actual", [](const at::Tensor& matrix) { return matrix.sum(1); });
    const at::Tensor predicted =
        count("predicted", [](const at::Tensor& matrix) { return matrix.sum(0); });
    const at::Tensor total = actual.sum();
    if (total.is_cpu() && total.item<double>() == 0) detail::too_few_samples();
    return 1 - (total - hits.sum()) / (total - (actual * predicted).sum() / total);
  });
}

MetricDefinition cohen_kappa(KappaWeights weights, const ClassificationOptions& options) {
  if (weights == KappaWeights::none) return plain_kappa(options);
  return detail::maskable("CohenKappa", count_cells(options), [weights](const MetricState& state) {
    return kappa(matrix_of(state).to(at::kDouble), weights);
  });
}

}  // namespace

ConfusionMatrix::ConfusionMatrix(int64_t num_classes, Normalize normalize,
                                 const ClassificationOptions& options)
    : Metric(confusion_matrix(num_classes, normalize, options)) {}

MultiLabelConfusionMatrix::MultiLabelConfusionMatrix(int64_t num_classes, bool normalized,
                                                     const ClassificationOptions& options)
    : Metric(multilabel_matrix(num_classes, normalized, options)) {}

Metric cmAccuracy(const ConfusionMatrix& cm) {
  return detail::derive("cmAccuracy", {counts_of(cm)}, [](const Value::List& parts) {
    const auto& matrix = parts[0].as<at::Tensor>();
    return ratio_or_zero(matrix.diagonal().sum(), matrix.sum());
  });
}

Metric cmPrecision(const ConfusionMatrix& cm, bool average) {
  return by_class(
      "cmPrecision", cm, {}, average,
      [](auto& hits, auto& /*actual*/, auto& predicted) { return ratio_or_zero(hits, predicted); });
}

Metric cmRecall(const ConfusionMatrix& cm, bool average) {
  return by_class("cmRecall", cm, {}, average, [](auto& hits, auto& actual, auto& /*predicted*/) {
    return ratio_or_zero(hits, actual);
  });
}

Metric IoU(const ConfusionMatrix& cm, std::optional<int64_t> ignore_index) {
  return by_class("IoU", cm, ignore_index, /*average=*/false, overlap);
}

Metric JaccardIndex(const ConfusionMatrix& cm, std::optional<int64_t> ignore_index) {
  return by_class("JaccardIndex", cm, ignore_index, /*average=*/false, overlap);
}

Metric mIoU(const ConfusionMatrix& cm, std::optional<int64_t> ignore_index) {
  return by_class("mIoU", cm, ignore_index, /*average=*/true, overlap);
}

Metric DiceCoefficient(const ConfusionMatrix& cm, std::optional<int64_t> ignore_index) {
  return by_class("DiceCoefficient", cm, ignore_index, /*average=*/false,
                  [](auto& hits, auto& actual, auto& predicted) {
                    return ratio_or_zero(hits * 2, actual + predicted);
                  });
}

CohenKappa::CohenKappa(KappaWeights weights, const ClassificationOptions& options)
    : Metric(cohen_kappa(weights, detail::single_label(options, "CohenKappa"))) {}

}  // namespace firesteel
