#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

#include "firesteel/core/api.h"

namespace firesteel {

struct BucketOptions {
  int64_t dim = -1;
  /// The lengths to pad to. By default, the powers of two from 8 on.
  std::vector<int64_t> sizes;
  /// What the padding holds, such as a padding token or a loss's ignored index.
  double value = 0;
};

/// `tensor`, padded at the end of a dimension to the least of the sizes that holds it. XLA compiles
/// a program for each shape, so pad data of varying length before it goes to the device.
FIRESTEEL_API at::Tensor pad_to_bucket(const at::Tensor& tensor, const BucketOptions& options = {});

}  // namespace firesteel
