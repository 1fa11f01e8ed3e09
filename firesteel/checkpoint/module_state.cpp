#include "firesteel/checkpoint/module_state.h"

#include <algorithm>
#include <ostream>

#include "firesteel/checkpoint/module_parts.h"
#include "firesteel/checkpoint/tensor_load.h"
#include "firesteel/core/input_file.h"

namespace firesteel {
namespace {

Dict renamed(const Dict& state, const LoadOptions& options) {
  if (!options.rename) return state;
  Dict result;
  for (const auto& [name, value] : state) {
    const std::string target = options.rename(name);
    if (result.contains(target)) {
      detail::fail("load_state_dict", "rename gives ", detail::in_quotes(target),
                   " for two entries, the second of them ", detail::in_quotes(name));
    }
    if (!target.empty()) result[target] = value;
  }
  return result;
}

bool is_within(const std::string& name, const std::string& part) {
  return name.starts_with(part) && (name.size() == part.size() || name[part.size()] == '.');
}

Dict without(const Dict& tensors, const std::vector<std::string>& parts) {
  Dict rest;
  for (const auto& entry : tensors) {
    const auto holds_it = [&](const std::string& part) { return is_within(entry.first, part); };
    if (std::ranges::none_of(parts, holds_it)) rest[entry.first] = entry.second;
  }
  return rest;
}

}  // namespace

Dict state_dict(const ModuleRef& module) {
  return detail::detached(detail::tensors_by_name(module));
}

Dict state_dict(const torch::nn::Module& module) {
  return state_dict(ModuleRef(const_cast<torch::nn::Module&>(module)));  // It is only read.
}

LoadReport load_state_dict(const ModuleRef& module, const Dict& state, const LoadOptions& options) {
  const Dict tensors = detail::tensors_by_name(module);
  for (const std::string& part : options.skip) {
    if (without(tensors, {part}).size() == tensors.size()) {
      detail::fail("load_state_dict", "expected a submodule or a tensor to skip, got ",
                   detail::in_quotes(part));
    }
  }
  const detail::TensorLoad load(without(tensors, options.skip),
                                without(renamed(state, options), options.skip),
                                detail::TensorLoad::Types::convertible);
  if (options.strict && !load.report().ok()) {
    detail::fail("load_state_dict", "the state does not fit the module: ", load.report(),
                 "; pass .strict = false to load the rest");
  }
  load.apply();
  return load.report();
}

std::ostream& operator<<(std::ostream& out, const LoadReport& report) {
  if (report.ok()) return out << "all entries match";
  std::vector<std::string> misfits;
  misfits.reserve(report.misshapen.size());
  for (const auto& [name, expected, got] : report.misshapen) {
    misfits.push_back(
        detail::concat(detail::in_quotes(name), " (expected ", expected, ", got ", got, ')'));
  }
  const char* separator = "";
  const auto part = [&](const char* title, const std::string& items) {
    if (!items.empty()) out << std::exchange(separator, "; ") << title << items;
  };
  part("missing ", detail::quoted_list(report.missing));
  part("unexpected ", detail::quoted_list(report.unexpected));
  part("misshapen ", detail::short_list(misfits));
  return out;
}

}  // namespace firesteel
