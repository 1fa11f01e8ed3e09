#include "firesteel/checkpoint/modules/module_parts.h"

#include <torch/csrc/jit/api/module.h>

#include <set>

#include "firesteel/checkpoint/modules/transient_buffers.h"
#include "firesteel/core/error.h"

namespace firesteel {
namespace {

template <class Items>
Dict module_tensors(const Items& items) {
  Dict tensors;
  for (const auto& item : items) tensors[item.key()] = item.value();
  return tensors;
}

template <class Items>
Dict script_tensors(const Items& items) {
  Dict tensors;
  for (const auto& item : items) {
    if (item.value.defined()) tensors[item.name] = item.value;
  }
  return tensors;
}

// Parents come before their children, since `train` sets a whole subtree.
template <class Visit>
void for_each_mode(const ModuleRef& module, const Visit& visit) {
  if (torch::nn::Module* root = module.module()) {
    visit("", *root);
    for (const auto& child : root->named_modules("", /*include_self=*/false)) {
      visit(child.key(), *child.value());
    }
    return;
  }
  for (auto child : module.script()->named_modules()) {
    if (child.value.hasattr("training")) visit(child.name, child.value);  // A frozen one has none.
  }
}

void set_mode(torch::nn::Module& module, bool training) { module.train(training); }
void set_mode(torch::jit::Module& module, bool training) { module.setattr("training", training); }

}  // namespace

ModuleRef::ModuleRef(torch::nn::Module& module)
    : module_(module.weak_from_this().lock(), &module) {}

ModuleRef::ModuleRef(const torch::jit::Module& module)
    : script_(std::make_shared<torch::jit::Module>(module)) {}

torch::nn::Module& ModuleRef::require(torch::nn::Module* module) {
  if (module == nullptr) detail::fail("ModuleRef", "expected a module, got a null pointer");
  return *module;
}

Dict detail::parameters_by_name(const ModuleRef& module) {
  return module.module() != nullptr ? module_tensors(module.module()->named_parameters())
                                    : script_tensors(module.script()->named_parameters());
}

Dict detail::buffers_by_name(const ModuleRef& module) {
  return module.module() != nullptr ? module_tensors(module.module()->named_buffers())
                                    : script_tensors(module.script()->named_buffers());
}

Dict detail::tensors_by_name(const ModuleRef& module) {
  Dict tensors = parameters_by_name(module);
  for (const auto& [name, buffer] : buffers_by_name(module)) tensors[name] = buffer;
  return tensors;
}

std::vector<std::string> detail::transient_buffers(const ModuleRef& module) {
  std::vector<std::string> names;
  const auto add = [&](const std::string& prefix, const torch::nn::Module& owner) {
    const auto* marks = dynamic_cast<const TransientBuffers*>(&owner);
    if (marks == nullptr || marks->transient_buffers.empty()) return;
    for (const auto& buffer : owner.named_buffers(/*recurse=*/false)) {
      if (marks->transient_buffers.contains(buffer.key())) names.push_back(prefix + buffer.key());
    }
  };
  if (module.module() == nullptr) return names;
  add("", *module.module());
  for (const auto& child : module.module()->named_modules("", /*include_self=*/false))
    add(child.key() + '.', *child.value());
  return names;
}

Dict detail::tensors_to_load(const ModuleRef& module, const Dict& state) {
  Dict tensors = tensors_by_name(module);
  for (const std::string& name : transient_buffers(module)) {
    if (!state.contains(name)) tensors.erase(name);
  }
  return tensors;
}

std::vector<std::string> detail::evaluating_modules(const ModuleRef& module) {
  std::vector<std::string> names;
  for_each_mode(module, [&](const std::string& name, const auto& child) {
    if (!child.is_training()) names.push_back(name);
  });
  return names;
}

void detail::set_evaluating_modules(const ModuleRef& module,
                                    const std::vector<std::string>& names) {
  const std::set<std::string> evaluating(names.begin(), names.end());
  for_each_mode(module, [&](const std::string& name, auto& child) {
    const bool training = !evaluating.contains(name);
    if (child.is_training() != training) set_mode(child, training);
  });
}

std::vector<std::string> detail::frozen_parameters(const ModuleRef& module) {
  return frozen_among(parameters_by_name(module));
}

void detail::set_frozen_parameters(const ModuleRef& module, const std::vector<std::string>& names) {
  set_frozen_among(parameters_by_name(module), names);
}

std::vector<std::string> detail::frozen_among(const Dict& parameters) {
  std::vector<std::string> names;
  for (const auto& [name, parameter] : parameters) {
    if (!parameter.as<at::Tensor>().requires_grad()) names.push_back(name);
  }
  return names;
}

void detail::set_frozen_among(const Dict& parameters, const std::vector<std::string>& names) {
  const std::set<std::string> frozen(names.begin(), names.end());
  for (const auto& [name, value] : parameters) {
    const auto& parameter = value.as<at::Tensor>();
    const bool trains = !frozen.contains(name);
    if (parameter.requires_grad() != trains) parameter.set_requires_grad(trains);
  }
}

}  // namespace firesteel
