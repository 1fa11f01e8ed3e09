#pragma once

#include "firesteel/metrics/classification_options.h"
#include "firesteel/metrics/common.h"

namespace firesteel::detail {

enum class Task : uint8_t { binary, multiclass, multilabel };

/// A batch as int64 labels: `[samples]`, or `[samples, classes]` of 0 and 1 for multilabel.
struct Labels {
  Task task;
  int64_t classes;
  at::Tensor predicted;  ///< Always in range.
  at::Tensor actual;     ///< -1 where left out or out of range.
};

/// Whether predicted labels may exceed 1 although `num_classes` is not given.
enum class Classes : uint8_t { counted, open };

ClassificationOptions checked(const ClassificationOptions& options, std::string_view metric);

/// As `checked`, for a metric that cannot be multilabel.
ClassificationOptions single_label(const ClassificationOptions& options, std::string_view metric);

/// Reads a batch, recording in `state` its task, its number of classes and its bad values.
Labels read_labels(MetricState& state, const MetricInput& input,
                   const ClassificationOptions& options, Classes mode = Classes::counted);

/// `y` as int64, with -1 where it is masked, ignored or not in `[0, classes)`; the last is
/// rejected.
at::Tensor read_targets(MetricState& state, const MetricInput& input, int64_t classes,
                        std::optional<int64_t> ignore_index);

/// Requires `y_pred` of `[N, C, ...]` and `y` of `[N, ...]`, and returns C.
int64_t require_class_scores(const MetricInput& input, std::optional<int64_t> num_classes = {});

/// `[N, C, ...]` as `[samples, C]`.
at::Tensor classes_last(const at::Tensor& tensor);

/// Requires `y_pred` and `y` of one shape `[N, L, ...]`, and returns L.
int64_t require_label_columns(const MetricInput& input, std::optional<int64_t> num_classes);

/// Counts each class's "hits", and its "actual" and "predicted" samples. Not for multilabel.
void tally_classes(MetricState& state, const Labels& labels);

/// The mean of `values` where `present` is true.
at::Tensor mean_where(const at::Tensor& present, const at::Tensor& values);

void fix_task(MetricState& state, Task task, int64_t classes);
Task task_of(const MetricState& state);
int64_t classes_of(const MetricState& state);

}  // namespace firesteel::detail
