#include "firesteel/checkpoint/modules/module_state.h"

#include <algorithm>
#include <ostream>

#include "firesteel/checkpoint/modules/find_weights.h"
#include "firesteel/checkpoint/modules/module_parts.h"
#include "firesteel/checkpoint/modules/tensor_load.h"
#include "firesteel/io/input_file.h"

namespace firesteel {
namespace {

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
  return detail::detached(detail::tensors_to_load(module, {}));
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
  const auto [entries, under] = detail::find_weights(
      without(detail::tensors_to_load(module, {}), options.skip), state, options);
  const Dict targets = without(detail::tensors_to_load(module, entries), options.skip);
  const detail::TensorLoad load(targets, without(entries, options.skip),
                                detail::TensorLoad::Types::convertible);
  LoadReport report = load.report();
  report.under = under;
  const std::string what =
      under.empty() ? "the state" : "the state under " + detail::in_quotes(under);
  if (load.fills_nothing() && !targets.empty() && !report.ok()) {
    detail::fail(
        "load_state_dict", what, " does not fit the module: ", report, "; nothing would be loaded",
        report.unexpected.empty() ? "" : ", so pass a .rename that gives the module's names");
  }
  if (options.strict && !report.ok()) {
    detail::fail("load_state_dict", what, " does not fit the module: ", report,
                 "; pass .strict = false to load the rest");
  }
  load.apply();
  return report;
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
