#pragma once

// `data_range` is the largest possible value less the smallest, such as 1 or 255. A mask leaves out
// whole images.

#include "firesteel/metrics/metric.h"

namespace firesteel {

/// The mean over images of 10 log10(data_range^2 / (mean squared error + 1e-10)).
class FIRESTEEL_API PSNR : public Metric {
 public:
  explicit PSNR(double data_range);
};

struct SSIMOptions {
  /// Odd sizes. Here and in `sigma`: one for all spatial dimensions, or one for each.
  std::vector<int64_t> kernel_size = {11};
  std::vector<double> sigma = {1.5};
  double k1 = 0.01;
  double k2 = 0.03;
  /// If false, all pixels of a window weigh the same.
  bool gaussian = true;
};

/// The mean structural similarity of images `[N, C, H, W]` or volumes `[N, C, D, H, W]`, whose
/// borders are mirrored.
class FIRESTEEL_API SSIM : public Metric {
 public:
  explicit SSIM(double data_range, const SSIMOptions& options = {});
};

}  // namespace firesteel
