#include "firesteel/checkpoint/tracked_modules.h"

#include <map>

#include "firesteel/checkpoint/module_parts.h"

namespace firesteel::detail {

Dict TrackedModules::parameters() const {
  Dict all;
  for (const auto& [module, object] : modules) {
    for (const auto& [name, parameter] : parameters_by_name(std::get<ModuleRef>(object)))
      all[concat(module, '/', name)] = parameter;
  }
  return all;
}

Dict TrackedModules::names_of(const Dict& tensors) const {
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
