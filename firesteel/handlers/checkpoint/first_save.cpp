#include "firesteel/handlers/checkpoint/first_save.h"

#include <torch/optim/adagrad.h>
#include <torch/optim/adam.h>
#include <torch/optim/adamw.h>
#include <torch/optim/rmsprop.h>
#include <torch/optim/sgd.h>

#include "firesteel/checkpoint/snapshot.h"

namespace firesteel::detail {
namespace {

int tensors_for_a_parameter(const torch::optim::OptimizerOptions& options) {
  namespace optim = torch::optim;
  if (const auto* sgd = dynamic_cast<const optim::SGDOptions*>(&options)) {
    return sgd->momentum() != 0 ? 1 : 0;
  }
  const std::type_info& type = typeid(options);
  if (type == typeid(optim::AdamOptions) || type == typeid(optim::AdamWOptions)) return 2;
  return type == typeid(optim::AdagradOptions) || type == typeid(optim::RMSpropOptions) ? 1 : 0;
}

}  // namespace

std::vector<at::Tensor> expected_tensors(const SavedObjects& objects) {
  Dict present;
  std::vector<at::Tensor> expected;
  for (const auto& [name, object] : objects) {
    if (const auto* module = std::get_if<ModuleRef>(&object)) present[name] = state_dict(*module);
    if (const auto* tensor = std::get_if<at::Tensor>(&object)) present[name] = *tensor;
    const auto* optimizer = std::get_if<OptimizerRef>(&object);
    if (optimizer == nullptr) continue;
    for (const auto& group : (*optimizer)->param_groups()) {
      const int count = tensors_for_a_parameter(group.options());
      for (const at::Tensor& parameter : group.params()) {
        if (parameter.requires_grad()) expected.insert(expected.end(), count, parameter);
      }
    }
  }
  std::ranges::copy(distinct_tensors(present), std::back_inserter(expected));
  return expected;
}

void once_state_has_grown(EngineBase& engine, const std::string& name,
                          const std::function<void(EngineBase&)>& action) {
  for (const Event event : {events::iteration_completed, events::optimizer_stepped}) {
    const auto handle = std::make_shared<HandlerHandle>();
    const auto once = [handle, name, action](EngineBase& self) {
      handle->remove();
      self.defer(action, name);
    };
    *handle = engine.on(event, once, {name, Order::last});
  }
}

}  // namespace firesteel::detail
