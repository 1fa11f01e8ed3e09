#include "firesteel/data/buckets.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <bit>

#include "firesteel/core/error.h"

namespace firesteel {

at::Tensor pad_to_bucket(const at::Tensor& tensor, const BucketOptions& options) {
  constexpr uint64_t kLeastBucket = 8;
  if (!tensor.defined() || options.dim < -tensor.dim() || options.dim >= tensor.dim()) {
    detail::fail("pad_to_bucket", "expected a tensor with a dimension ", options.dim, ", got ",
                 tensor.defined() ? detail::concat("shape ", tensor.sizes()) : "an undefined one");
  }
  const int64_t length = tensor.size(options.dim);
  std::vector<int64_t> sizes = options.sizes;
  if (sizes.empty())
    sizes.push_back(static_cast<int64_t>(std::bit_ceil(std::max<uint64_t>(length, kLeastBucket))));
  std::ranges::sort(sizes);
  const auto bucket = std::ranges::lower_bound(sizes, length);
  if (bucket == sizes.end()) {
    detail::fail("pad_to_bucket", "expected a length of at most ", sizes.back(),
                 ", the largest size, got ", length);
  }
  std::vector<int64_t> edges(2 * (options.dim < 0 ? -options.dim : tensor.dim() - options.dim));
  edges.back() = *bucket - length;
  return at::constant_pad_nd(tensor, edges, options.value);
}

}  // namespace firesteel
