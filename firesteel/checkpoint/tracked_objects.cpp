#include "firesteel/checkpoint/tracked_objects.h"

#include <algorithm>
#include <map>

#include "firesteel/checkpoint/modules/module_parts.h"

namespace firesteel::detail {

bool TrackedObjects::has(const torch::nn::Module& module) const {
  return std::ranges::any_of(modules, [&](const SavedObject& saved) {
    const torch::nn::Module* own = std::get<ModuleRef>(saved.object).module();
    return own != nullptr &&
           (own == &module ||
            std::ranges::count(own->modules(/*include_self=*/false), &module,
                               [](const auto& inner) { return inner.get(); }) > 0);
  });
}

Dict TrackedObjects::parameters() const {
  Dict all;
  for (const auto& [module, object] : modules) {
    for (const auto& [name, parameter] : parameters_by_name(std::get<ModuleRef>(object)))
      all[concat(module, '/', name)] = parameter;
  }
  return all;
}

Dict TrackedObjects::names_of(const Dict& tensors) const {
  if (tensors.empty()) return {};
  std::map<const void*, std::string> known;
  for (const auto& [name, parameter] : parameters())
    known.emplace(parameter.as<at::Tensor>().unsafeGetTensorImpl(), name);
  Dict names;
  for (const auto& [key, tensor] : tensors) {
    const auto found = known.find(tensor.as<at::Tensor>().unsafeGetTensorImpl());
    if (found != known.end()) names[key] = found->second;
  }
  return names;
}

}  // namespace firesteel::detail
