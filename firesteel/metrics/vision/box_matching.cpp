#include "firesteel/metrics/vision/box_matching.h"

#include <algorithm>

#include "firesteel/metrics/common.h"

namespace firesteel::detail {
namespace {

struct Box {
  double x1, y1, x2, y2;
  int64_t label;
  double extra;  // A detection's score, or whether a true box is a crowd.

  double area() const { return (x2 - x1) * (y2 - y1); }

  bool is_in(AreaRange range) const {
    constexpr double kSmall = 32 * 32;
    constexpr double kLarge = 96 * 96;
    if (range == AreaRange::small) return area() <= kSmall;
    if (range == AreaRange::large) return area() >= kLarge;
    return range == AreaRange::all || (area() >= kSmall && area() <= kLarge);
  }

  bool is_wanted_in(AreaRange range) const { return extra == 0 && is_in(range); }
};

std::vector<Box> read_boxes(const char* side, const at::Tensor& corners, const at::Tensor& labels,
                            const at::Tensor& extras, int64_t classes) {
  if (!corners.defined() || !labels.defined() || !extras.defined())
    expected("all tensors of ", side, ", got an undefined one");
  const int64_t count = labels.numel();
  if (count == 0 && corners.numel() == 0 && extras.numel() == 0) return {};
  if (corners.sizes() != at::IntArrayRef{count, 4} || labels.dim() != 1 ||
      extras.sizes() != labels.sizes()) {
    expected("boxes of shape [n, 4] and two tensors of shape [n] in ", side, ", got ",
             corners.sizes(), ", ", labels.sizes(), " and ", extras.sizes());
  }
  const auto on_host = [](const at::Tensor& tensor) {
    return as_rows(tensor.cpu().to(at::kDouble));
  };
  const at::Tensor table = at::cat({on_host(corners), on_host(labels), on_host(extras)}, 1);
  if (!table.isfinite().all().item<bool>())
    expected("finite numbers in ", side, ", got NaN or infinity");
  const auto rows = table.accessor<double, 2>();
  std::vector<Box> boxes;
  for (int64_t i = 0; i < count; ++i) {
    const auto row = rows[i];
    if (row[4] < 0 || row[4] >= static_cast<double>(classes))
      expected("labels from 0 to ", classes - 1, " in ", side, ", got ", row[4]);
    if (row[2] < row[0] || row[3] < row[1]) {
      expected("boxes as x1, y1, x2, y2 in ", side, ", got ", row[0], ", ", row[1], ", ", row[2],
               ", ", row[3]);
    }
    boxes.push_back({row[0], row[1], row[2], row[3], static_cast<int64_t>(row[4]), row[5]});
  }
  return boxes;
}

double overlap_of(const Box& found, const Box& real) {
  const double width = std::min(found.x2, real.x2) - std::max(found.x1, real.x1);
  const double height = std::min(found.y2, real.y2) - std::max(found.y1, real.y1);
  if (width <= 0 || height <= 0) return 0;
  const double shared = width * height;
  return shared / (real.extra != 0 ? found.area() : found.area() + real.area() - shared);
}

// A wanted box beats any other, and of equal overlaps the last wins. A crowd is never used up.
Verdict claim_box(const Box& found, const std::vector<Box>& truths, AreaRange range,
                  double threshold, std::vector<bool>& taken) {
  std::optional<size_t> best;
  std::pair<bool, double> best_fit{false, 0};
  for (size_t i = 0; i < truths.size(); ++i) {
    if (truths[i].label != found.label || taken[i]) continue;
    const std::pair fit{truths[i].is_wanted_in(range), overlap_of(found, truths[i])};
    if (fit.second < threshold || fit < best_fit) continue;
    best = i;
    best_fit = fit;
  }
  if (!best) return found.is_in(range) ? kMiss : kIgnored;
  taken[*best] = truths[*best].extra == 0;
  return best_fit.first ? kMatch : kIgnored;
}

}  // namespace

ImageMatches match_boxes(const MatchPlan& plan, const DetectedBoxes& detected,
                         const TrueBoxes& truth) {
  const at::Tensor crowds = truth.is_crowd.defined() || !truth.labels.defined()
                                ? truth.is_crowd
                                : at::zeros(truth.labels.sizes());
  const std::vector<Box> truths = read_boxes("y", truth.boxes, truth.labels, crowds, plan.classes);
  std::vector<Box> all =
      read_boxes("y_pred", detected.boxes, detected.labels, detected.scores, plan.classes);
  std::ranges::stable_sort(all, std::greater(), &Box::extra);

  std::vector<Box> found;
  std::vector<double> scores;
  std::vector<int64_t> labels;
  std::vector<int64_t> ranks;
  std::vector<int64_t> seen(plan.classes);
  for (const Box& box : all) {
    if (seen[box.label] == plan.max_detections) continue;
    found.push_back(box);
    scores.push_back(box.extra);
    labels.push_back(box.label);
    ranks.push_back(seen[box.label]++);
  }

  const int64_t areas = std::ssize(plan.areas);
  const int64_t thresholds = std::ssize(plan.iou_thresholds);
  ImageMatches matches{at::tensor(scores, at::kDouble), at::tensor(labels, at::kLong),
                       at::tensor(ranks, at::kLong),
                       at::empty({std::ssize(found), areas, thresholds}, at::kChar),
                       at::zeros({areas, plan.classes}, at::kLong)};
  auto verdicts = matches.verdicts.accessor<int8_t, 3>();
  auto wanted = matches.truths.accessor<int64_t, 2>();
  for (int64_t a = 0; a < areas; ++a) {
    for (const Box& box : truths) wanted[a][box.label] += box.is_wanted_in(plan.areas[a]) ? 1 : 0;
    for (int64_t t = 0; t < thresholds; ++t) {
      std::vector<bool> taken(truths.size());
      for (int64_t i = 0; i < std::ssize(found); ++i) {
        verdicts[i][a][t] =
            claim_box(found[i], truths, plan.areas[a], plan.iou_thresholds[t], taken);
      }
    }
  }
  return matches;
}

}  // namespace firesteel::detail
