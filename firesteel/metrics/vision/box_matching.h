#pragma once

#include "firesteel/metrics/vision/detection.h"

namespace firesteel::detail {

/// What is matched: each detection is judged once for each area range and IoU threshold.
struct MatchPlan {
  int64_t classes;
  int64_t max_detections;
  std::vector<AreaRange> areas;
  std::vector<double> iou_thresholds;
};

enum Verdict : int8_t { kMiss, kMatch, kIgnored };

struct ImageMatches {
  at::Tensor scores;    ///< `[n]`
  at::Tensor labels;    ///< `[n]`
  at::Tensor ranks;     ///< `[n]`: the place among the image's detections of that class, from 0.
  at::Tensor verdicts;  ///< `[n, areas, thresholds]`
  at::Tensor truths;    ///< `[areas, classes]`: the true boxes that there are to find.
};

/// Gives each detection, from the highest score down, the free true box that it overlaps most.
ImageMatches match_boxes(const MatchPlan& plan, const DetectedBoxes& detected,
                         const TrueBoxes& truth);

}  // namespace firesteel::detail
