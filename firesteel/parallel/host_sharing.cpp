#include "firesteel/parallel/host_sharing.h"

#include <ATen/ATen.h>
#include <ATen/CPUGeneratorImpl.h>

#include "firesteel/core/step_boundary.h"
#include "firesteel/core/tensors/digest.h"

namespace firesteel::detail {

// A host uploads only the rows of its own devices, so each row ends up with its own host's digest.
bool HostSharing::are_equal(at::TensorList weights, c10::Device device) const {
  const int64_t parts = parts_on(device);
  if (parts == 1) return true;
  const ActivityScope by_design(ActivityScope::other);
  const auto seed = static_cast<int64_t>(at::detail::getDefaultCPUGenerator().current_seed());
  Value::List own{seed};
  for (const at::Tensor& tensor : weights) own.emplace_back(tensor);
  const at::Tensor rows = at::full({parts}, static_cast<int32_t>(digest_of(own)), at::kInt);
  return replicas_agree(*this, rows, device);
}

bool replicas_agree(const Sharing& sharing, const at::Tensor& numbers, c10::Device device) {
  at::Tensor rows;
  sharing.upload(numbers.size(0), [&] { rows = numbers.to(device); });
  sharing.split(numbers.size(0), rows);
  return rows.min().eq(rows.max()).item<bool>();
}

}  // namespace firesteel::detail
