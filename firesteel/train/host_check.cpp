#include "firesteel/train/host_check.h"

#include <ATen/ATen.h>
#include <ATen/CPUGeneratorImpl.h>

#include "firesteel/backends/xla/replicas.h"
#include "firesteel/core/step_boundary.h"
#include "firesteel/core/tensors/digest.h"
#include "firesteel/devices/replicas.h"

namespace firesteel::detail {

void require_equal_hosts(EngineBase& engine, const ModelView& model, const OptimizerRef& optimizer,
                         std::optional<int64_t> replicas) {
  constexpr const char* kHostCheck = "the comparison of the hosts";
  const auto has_passed = std::make_shared<bool>(false);
  const auto compare = [=](EngineBase& /*engine*/) {
    const std::vector<at::Tensor> trained = parameters_of(*optimizer);
    const auto device = model.find_device("create_supervised_trainer", std::nullopt, trained);
    const int64_t count = count_replicas(replicas, device);
    if (count == 1) return;
    const ActivityScope by_design(ActivityScope::other);
    const auto seed = static_cast<int64_t>(at::detail::getDefaultCPUGenerator().current_seed());
    Value::List own{seed};
    for (const at::Tensor& tensor : model.is_callable() ? trained : model.tensors())
      own.emplace_back(tensor);
    // A host sends only the rows of its own devices.
    const at::Tensor rows = at::full({count}, static_cast<int32_t>(digest_of(own)), at::kInt);
    if (!replicas_agree(rows, device.value())) {
      fail("create_supervised_trainer",
           "the hosts of this slice begin with different weights or seeds; call torch::manual_seed",
           " with the same seed on each before making the model, and resume all from one folder");
    }
    *has_passed = true;
  };
  engine.on(events::started,
            [=](EngineBase& self) {
              if (!*has_passed && xla::host_index()) self.defer(compare, kHostCheck);
            },
            {kHostCheck});
}

}  // namespace firesteel::detail
