#include "firesteel/checkpoint/freeze.h"

#include <torch/csrc/jit/api/module.h>

#include <algorithm>

#include "firesteel/checkpoint/modules/module_parts.h"
#include "firesteel/checkpoint/tracked_objects.h"
#include "firesteel/engine/access.h"
#include "firesteel/engine/trial.h"

namespace firesteel {
namespace {

bool depends_on_mode(const torch::nn::Module& module) {
  return module.name().find("Dropout") != std::string::npos ||
         module.named_buffers(/*recurse=*/false).contains("running_mean") ||
         std::ranges::any_of(module.children(),
                             [](const auto& child) { return depends_on_mode(*child); });
}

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

// No checkpoint holds the mode of a module behind a lambda, so a resumed run must freeze it again.
void require_again_on_resuming(const std::shared_ptr<torch::nn::Module>& module) {
  EngineBase* const engine = detail::outermost_engine();
  if (engine == nullptr || !module || detail::TrialScope::active() ||
      !detail::EngineAccess::loop(*engine).trains)
    return;
  if (!module->is_training() || !depends_on_mode(*module) ||
      detail::part_of<detail::TrackedObjects>(*engine)->has(*module))
    return;
  const auto is_frozen = [weak = std::weak_ptr(module)] {
    return !weak.expired() && !weak.lock()->is_training();
  };
  detail::track_state(
      *engine, "freeze", {[] { return Dict(); }, [](const Dict& /*state*/) {}},
      {.identity = module.get(),
       .is_in_use = is_frozen,
       .is_optional = true,
       .if_missing =
           "the saved run called fs::freeze on a norm or a dropout that no checkpoint holds; call "
           "it again in a handler of started, and in new runs name the model in .objects"});
}

}  // namespace

void freeze(const ModuleRef& module) {
  if (module.module() != nullptr)
    require_again_on_resuming(module.module()->weak_from_this().lock());
  set_learning(module, false);
}
void unfreeze(const ModuleRef& module) { set_learning(module, true); }

}  // namespace firesteel
