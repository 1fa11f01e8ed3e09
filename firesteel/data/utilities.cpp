#include "firesteel/data/utilities.h"

#include <ATen/ATen.h>

#include "firesteel/core/error.h"

namespace firesteel {

void manual_seed(uint64_t seed) { at::manual_seed(seed); }

at::Tensor to_onehot(const at::Tensor& indices, int64_t num_classes) {
  if (!indices.defined() || indices.dim() == 0 ||
      !at::isIntegralType(indices.scalar_type(), /*includeBool=*/true)) {
    detail::fail("to_onehot", "expected whole labels of shape [N, ...], got ",
                 indices.defined() ? detail::concat(indices.scalar_type(), ' ', indices.sizes())
                                   : "no tensor");
  }
  if (num_classes < 1) detail::fail("to_onehot", "expected at least 1 class, got ", num_classes);
  const at::Tensor labels = indices.to(at::kLong).unsqueeze(1);
  if (labels.is_cpu() && labels.numel() > 0) {
    for (const auto label : {labels.min().item<int64_t>(), labels.max().item<int64_t>()}) {
      if (label < 0 || label >= num_classes)
        detail::fail("to_onehot", "expected labels from 0 to ", num_classes - 1, ", got ", label);
    }
  }
  std::vector<int64_t> shape = labels.sizes().vec();
  shape[1] = num_classes;
  // Another device checks the labels as it scatters.
  return at::zeros(shape, labels.options().dtype(at::kByte)).scatter_(1, labels, 1);
}

}  // namespace firesteel
