#include "firesteel/checkpoint/freeze.h"

#include <torch/csrc/jit/api/module.h>

#include "firesteel/checkpoint/module_parts.h"

namespace firesteel {
namespace {

void set_learning(const ModuleRef& module, bool learning) {
  for (const auto& [name, value] : detail::parameters_by_name(module)) {
    at::Tensor parameter = value.as<at::Tensor>();
    if (!parameter.is_floating_point() && !parameter.is_complex()) continue;
    parameter.set_requires_grad(learning);
    if (!learning) parameter.mutable_grad().reset();  // An optimizer would go on applying it.
  }
  if (module.module() != nullptr) {
    module.module()->train(learning);
  } else {
    module.script()->train(learning);
  }
}

}  // namespace

void freeze(const ModuleRef& module) { set_learning(module, false); }
void unfreeze(const ModuleRef& module) { set_learning(module, true); }

}  // namespace firesteel
