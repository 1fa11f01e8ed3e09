#include "firesteel/train/auto_model.h"

#include <algorithm>

#include "firesteel/checkpoint/modules/module_parts.h"
#include "firesteel/core/error.h"
#include "firesteel/distributed/collectives.h"
#include "firesteel/parallel/ranks/replicated_model.h"
#include "firesteel/parallel/ranks/sync_batch_norm.h"
#include "firesteel/train/data_parallel.h"

namespace firesteel::detail {
namespace {

// Such a layer has no tensor by which the operator could know it.
void refuse_bare_batch_norms(const torch::nn::Module& module) {
  const bool is_batch_norm = module.name().starts_with("torch::nn::BatchNorm") ||
                             module.name().starts_with("torch.nn.modules.batchnorm.");
  if (is_batch_norm && module.parameters().empty() && module.buffers().empty()) {
    fail("auto_model", "sync_bn needs each batch norm to be affine or to track running statistics");
  }
  for (const auto& child : module.children()) refuse_bare_batch_norms(*child);
}

}  // namespace

void replicate(const ModuleRef& model, const distributed::AutoModelOptions& options) {
  if (options.sync_bn && model.module() != nullptr) refuse_bare_batch_norms(*model.module());
  if (options.device ||
      std::ranges::all_of(tensors_in(tensors_by_name(model)), &at::Tensor::is_cpu)) {
    const c10::Device device = options.device ? *options.device : distributed::device();
    if (model.module() != nullptr) model.module()->to(device);
    if (model.script() != nullptr) model.script()->to(device);
  }
  if (!has_peers()) return;
  const std::vector<at::Tensor> tensors = tensors_in(tensors_by_name(model));
  broadcast_tensors(tensors, "auto_model's broadcast");
  average_gradients_of(tensors_in(parameters_by_name(model)));
  for (const at::Tensor& tensor : tensors) {
    if (options.sync_bn) synchronize_batch_norm_of(tensor);
  }
}

}  // namespace firesteel::detail
