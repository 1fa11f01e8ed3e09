#include "firesteel/exporter/port_names.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "firesteel/core/refusal.h"

namespace firesteel::detail::exporting {
namespace {

// A leaf with no Dict above it gets an empty name.
void add_names(const Value& tree, const std::string& path, std::vector<std::string>& names) {
  const NestingGuard nesting;
  if (tree.kind() == Value::Kind::dict) {
    for (const auto& [key, item] : tree.as<Dict>())
      add_names(item, path.empty() ? key : concat(path, ".", key), names);
  } else if (tree.kind() == Value::Kind::list) {
    size_t index = 0;
    for (const Value& item : tree.as<Value::List>())
      add_names(item, path.empty() ? path : concat(path, ".", index++), names);
  } else if (!tree.is_null()) {
    names.push_back(path);
  }
}

void add_axis(InputSpace& space, const std::string& axis, size_t input, size_t dim,
              const std::string& input_name) {
  const int64_t size = space.examples[input].sizes()[dim];
  const size_t index =
      std::ranges::find(space.axes, axis, &graph::SizeSymbol::name) - space.axes.begin();
  if (index == space.axes.size()) {
    space.axes.push_back({axis});
  } else if (const int64_t other = space.example_sizes()[index]; other != size) {
    refuse("expected the axis ", in_quotes(axis), " to have one size in all examples, got ", other,
           ", and ", size, " in ", in_quotes(input_name));
  }
  if (size == 0)
    refuse("the example ", in_quotes(input_name), " is empty in the axis ", in_quotes(axis));
  space.dims[input][dim] = index;
}

}  // namespace

std::vector<std::string> names_in_tree(const Value& tree, const std::string& stem) {
  std::vector<std::string> names;
  add_names(tree, "", names);
  for (size_t i = 0; i < names.size(); ++i) {
    if (names[i].empty()) names[i] = names.size() == 1 ? stem : concat(stem, "_", i);
  }
  return names;
}

std::vector<std::string> choose_names(std::string_view option,
                                      const std::vector<std::string>& given,
                                      std::vector<std::string> defaults) {
  if (!given.empty() && given.size() != defaults.size()) {
    refuse("expected ", defaults.size(), " of ", option, ", for ", quoted_list(defaults), ", got ",
           given.size());
  }
  if (!given.empty()) defaults = given;
  std::set<std::string_view> seen;
  for (const std::string& name : defaults) {
    if (name.empty() || !seen.insert(name).second)
      refuse("expected ", option, " to differ and not be empty, got ", quoted_list(defaults));
  }
  return defaults;
}

std::vector<std::string> names_of_ports(const std::vector<graph::ModelPort>& ports) {
  std::vector<std::string> names;
  names.reserve(ports.size());
  for (const graph::ModelPort& port : ports) names.push_back(port.name);
  return names;
}

void rename_ports(std::vector<graph::ModelPort>& ports, const std::vector<std::string>& names) {
  for (size_t i = 0; i < ports.size(); ++i) {
    if (ports[i].name != names[i]) ports[i].name = ports[i].path = names[i];
  }
}

size_t find_name(std::string_view option, const std::string& name,
                 const std::vector<std::string>& names) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) {
    refuse("expected ", option, " to name ",
           names.empty() ? "nothing" : "one of " + quoted_list(names), ", got ", in_quotes(name));
  }
  return found - names.begin();
}

InputSpace space_of(std::vector<at::Tensor> examples, const std::vector<std::string>& names,
                    const ExportOptions& options) {
  InputSpace space{std::move(examples)};
  for (const at::Tensor& example : space.examples) space.dims.emplace_back(example.dim());
  for (const auto& [name, axes] : options.axes) {
    const size_t input = find_name(".axes", name, names);
    if (axes.size() > space.dims[input].size()) {
      refuse("expected at most ", space.dims[input].size(), " axes for ", in_quotes(name),
             ", whose example has the shape ", space.examples[input].sizes(), ", got ",
             axes.size());
    }
    for (size_t dim = 0; dim < axes.size(); ++dim) {
      if (!axes[dim].empty()) add_axis(space, axes[dim], input, dim, name);
    }
  }
  const auto batch = [&] {
    return std::ranges::find(space.axes, "batch", &graph::SizeSymbol::name);
  };
  for (size_t i = 0; i < names.size() && options.dynamic_batch; ++i) {
    if (options.axes.contains(names[i]) || space.dims[i].empty()) continue;
    // Once the first input has been given other axes, no other input is taken for the batch.
    const bool is_batch =
        batch() == space.axes.end()
            ? !options.axes.contains(names[0])
            : space.example_sizes()[batch() - space.axes.begin()] == space.examples[i].size(0);
    if (is_batch) add_axis(space, "batch", i, 0, names[i]);
  }
  apply_limits(space.axes, options);
  const AxisSizes sizes = space.example_sizes();
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (!space.allows(axis, sizes[axis]))
      refuse("expected the examples to be within .limits, got ", space.axes[axis].name, " = ",
             sizes[axis]);
  }
  return space;
}

void apply_limits(std::vector<graph::SizeSymbol>& symbols, const ExportOptions& options) {
  std::vector<std::string> names;
  for (const graph::SizeSymbol& symbol : symbols) {
    if (!symbol.name.empty()) names.push_back(symbol.name);
  }
  for (const auto& [name, limits] : options.limits) {
    find_name(".limits", name, names);
    if (limits.min < 0 || limits.multiple_of < 1 || limits.max.value_or(limits.min) < limits.min) {
      refuse("expected the limits of ", in_quotes(name),
             " to have 0 <= min <= max, and multiple_of ", ">= 1");
    }
    graph::SizeSymbol& symbol = *std::ranges::find(symbols, name, &graph::SizeSymbol::name);
    const bool is_traced = symbol.expression.empty();
    symbol.range.min = is_traced ? limits.min : std::max(symbol.range.min, limits.min);
    if (limits.max)
      symbol.range.max = std::min(*limits.max, symbol.range.max.value_or(*limits.max));
    symbol.step = std::lcm(symbol.step, limits.multiple_of);
  }
}

}  // namespace firesteel::detail::exporting
