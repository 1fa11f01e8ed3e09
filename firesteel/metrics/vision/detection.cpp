#include "firesteel/metrics/vision/detection.h"

#include "firesteel/metrics/common.h"
#include "firesteel/metrics/vision/box_matching.h"

namespace firesteel {
namespace {

using detail::ImageMatches;
using detail::MatchPlan;

std::vector<double> thresholds_or(const char* name, const std::vector<double>& given, double first,
                                  double last, int64_t count) {
  for (const double value : given) {
    if (!(value >= 0 && value <= 1))
      detail::fail(name, "expected thresholds from 0 to 1, got ", value);
  }
  return given.empty()
             ? detail::elements<double>(at::linspace(first, last, count, at::kDouble)).vec()
             : given;
}

void store_matches(const MatchPlan& plan, MetricState& state, const MetricInput& input) {
  const auto& batch = input.output.as<DetectionBatch>();
  if (batch.y_pred.size() != batch.y.size()) {
    detail::expected("as many images in y_pred as in y, got ", batch.y_pred.size(), " and ",
                     batch.y.size());
  }
  std::vector<ImageMatches> images;
  images.reserve(batch.y.size());
  for (size_t i = 0; i < batch.y.size(); ++i)
    images.push_back(detail::match_boxes(plan, batch.y_pred[i], batch.y[i]));
  for (const ImageMatches& image : images) {
    state.append("scores", image.scores);
    state.append("labels", image.labels);
    state.append("ranks", image.ranks);
    state.append("verdicts", image.verdicts);
    state.add("truths", image.truths);
  }
}

// [2, IoU thresholds]: the average precision and the recall, as means over the classes.
at::Tensor summarize(const MetricState& state, int64_t area, int64_t max_detections,
                     const std::vector<double>& recalls) {
  if (!state.contains("truths")) detail::too_few_samples();
  const at::Tensor order = state.at("scores").argsort(/*stable=*/true, 0, /*descending=*/true);
  const at::Tensor labels = state.at("labels")
                                .masked_fill(state.at("ranks") >= max_detections, -1)
                                .index_select(0, order);
  const at::Tensor verdicts = state.at("verdicts").select(1, area).index_select(0, order);
  const at::Tensor wanted = at::tensor(recalls, at::kDouble).repeat({verdicts.size(1), 1});
  const at::Tensor truths = state.at("truths")[area];
  std::vector<at::Tensor> classes;
  for (int64_t label = 0; label < truths.numel(); ++label) {
    if (truths[label].item<int64_t>() == 0) continue;
    const at::Tensor own = verdicts.index({labels == label}).t().contiguous();
    const at::Tensor is_match = own == int64_t{detail::kMatch};
    const at::Tensor matches = is_match.cumsum(1, at::kDouble);
    const at::Tensor precision =
        detail::ratio_or_zero(matches, (own != int64_t{detail::kIgnored}).cumsum(1));
    // The best precision at this recall or any higher, and 0 for a recall that is never reached.
    const at::Tensor envelope =
        std::get<0>(at::constant_pad_nd(precision, {0, 1}).flip(1).cummax(1)).flip(1);
    const at::Tensor reached = at::searchsorted(matches / truths[label], wanted);
    classes.push_back(at::stack(
        {envelope.gather(1, reached).mean(1), is_match.sum(1).to(at::kDouble) / truths[label]}));
  }
  return classes.empty() ? at::full({2, verdicts.size(1)}, -1, at::kDouble)
                         : at::stack(classes).mean(0);
}

MetricDefinition detection_metric(
    const char* name, const DetectionOptions& options, std::vector<AreaRange> areas,
    const std::function<Value(const MetricState&, const std::vector<double>&)>& compute) {
  if (options.num_classes < 1 || options.max_detections_per_image_per_class < 1) {
    detail::fail(name, "expected at least 1 class and 1 detection, got ", options.num_classes,
                 " and ", options.max_detections_per_image_per_class);
  }
  const MatchPlan plan{options.num_classes, options.max_detections_per_image_per_class,
                       std::move(areas),
                       thresholds_or(name, options.iou_thresholds, 0.5, 0.95, 10)};
  return {.name = name,
          .update = std::bind_front(store_matches, plan),
          .compute = [compute, recalls = thresholds_or(name, options.rec_thresholds, 0, 1, 101)](
                         const MetricState& state) { return compute(state, recalls); }};
}

Value precision_and_recall(const MetricState& state, const std::vector<double>& recalls) {
  return summarize(state, 0, std::numeric_limits<int64_t>::max(), recalls).mean(1).unbind();
}

Value coco_summary(const MetricState& state, const std::vector<double>& recalls) {
  const at::Tensor all = summarize(state, 0, 100, recalls);
  Dict summary{{"AP@50..95", all[0].mean()},
               {"AP@50", all[0][0]},
               {"AP@75", all[0][5]},
               {"AR-1", summarize(state, 0, 1, recalls)[1].mean()},
               {"AR-10", summarize(state, 0, 10, recalls)[1].mean()},
               {"AR-100", all[1].mean()}};
  int64_t area = 0;
  for (const std::string size : {"S", "M", "L"}) {
    const at::Tensor sized = summarize(state, ++area, 100, recalls).mean(1);
    summary["AP-" + size] = sized[0];
    summary["AR-" + size] = sized[1];
  }
  return summary;
}

}  // namespace

ObjectDetectionAvgPrecisionRecall::ObjectDetectionAvgPrecisionRecall(
    const DetectionOptions& options)
    : Metric(detection_metric("ObjectDetectionAvgPrecisionRecall", options, {options.area_range},
                              precision_and_recall)) {}

CommonObjectDetectionMetrics::CommonObjectDetectionMetrics(int64_t num_classes)
    : Metric(detection_metric(
          "CommonObjectDetectionMetrics", {.num_classes = num_classes},
          {AreaRange::all, AreaRange::small, AreaRange::medium, AreaRange::large}, coco_summary)) {}

}  // namespace firesteel
