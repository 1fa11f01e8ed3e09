#pragma once

// COCO's evaluation of bounding boxes. A box is `x1, y1, x2, y2` in pixels. These metrics read a
// DetectionBatch and match its boxes on the host. A value with no true box behind it is -1.

#include "firesteel/metrics/metric.h"

namespace firesteel {

/// The predictions for one image.
struct DetectedBoxes {
  at::Tensor boxes;   ///< `[n, 4]`
  at::Tensor scores;  ///< `[n]`
  at::Tensor labels;  ///< `[n]`
};

/// The truth for one image.
struct TrueBoxes {
  at::Tensor boxes;     ///< `[m, 4]`
  at::Tensor labels;    ///< `[m]`
  at::Tensor is_crowd;  ///< Optional, `[m]`. Detections within a crowd are neither right nor wrong.
};

struct FIRESTEEL_API DetectionBatch {
  std::vector<DetectedBoxes> y_pred;
  std::vector<TrueBoxes> y;
};

/// Small boxes have up to 32 x 32 pixels, and large ones at least 96 x 96.
enum class AreaRange : uint8_t { all, small, medium, large };

struct DetectionOptions {
  int64_t num_classes = 80;
  /// By default 0.5, 0.55, ... 0.95.
  std::vector<double> iou_thresholds;
  /// By default 0, 0.01, ... 1.
  std::vector<double> rec_thresholds;
  int64_t max_detections_per_image_per_class = 100;
  AreaRange area_range = AreaRange::all;
};

/// The list `{average precision, average recall}`, each a mean over classes and IoU thresholds.
class FIRESTEEL_API ObjectDetectionAvgPrecisionRecall : public Metric {
 public:
  explicit ObjectDetectionAvgPrecisionRecall(const DetectionOptions& options = {});
};

/// A Dict of "AP@50..95", "AP@50", "AP@75", "AP-S", "AP-M", "AP-L", "AR-1", "AR-10", "AR-100",
/// "AR-S", "AR-M" and "AR-L".
class FIRESTEEL_API CommonObjectDetectionMetrics : public Metric {
 public:
  explicit CommonObjectDetectionMetrics(int64_t num_classes = 80);
};

}  // namespace firesteel
