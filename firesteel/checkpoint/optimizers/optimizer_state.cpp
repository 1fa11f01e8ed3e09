#include "firesteel/checkpoint/optimizers/optimizer_state.h"

#include <map>

#include "firesteel/checkpoint/file/state_layout.h"
#include "firesteel/checkpoint/modules/module_parts.h"
#include "firesteel/checkpoint/modules/tensor_load.h"
#include "firesteel/checkpoint/optimizers/optimizer_archive.h"
#include "firesteel/checkpoint/optimizers/optimizer_fields.h"
#include "firesteel/io/input_file.h"
#include "firesteel/io/json.h"
#include "firesteel/optim/auto_optim.h"
#include "firesteel/optim/wide_weights.h"

namespace firesteel {
namespace detail {
namespace {

using torch::optim::Optimizer;
using Names = std::vector<std::string>;

// In the state of a 16-bit parameter: the copy that is stepped in its place.
constexpr std::string_view kFloat32 = "float32";

struct NamedGroups {
  NamedGroups(const Optimizer& optimizer, const Dict& known) {
    // Tied weights go by the least of their names, which no order of registration changes.
    std::map<const void*, std::string> names;
    for (const auto& [name, parameter] : known) {
      std::string& least = names[parameter.as<at::Tensor>().unsafeGetTensorImpl()];
      if (least.empty() || name < least) least = name;
    }
    for (const auto& group : optimizer.param_groups()) {
      groups.emplace_back();
      for (const at::Tensor& parameter : group.params()) {
        const auto [entry, unowned] =
            names.emplace(parameter.unsafeGetTensorImpl(), concat('#', parameters.size()));
        groups.back().push_back(entry->second);
        parameters[entry->second] = parameter;
        if (unowned) loose[entry->second] = parameter;
      }
    }
  }

  std::vector<Names> groups;
  Dict parameters;
  Dict loose;  // Those that no module saves.
};

// The saved options for each group.
std::vector<const Dict*> match_groups(const NamedGroups& own, const Value::List& saved_groups) {
  std::map<std::string, const Dict*> options_of;
  LoadReport report;
  for (const Value& value : saved_groups) {
    const Dict& group = value.as<Dict>("a group");
    for (const std::string& name : group.get<Names>("parameters")) {
      options_of[name] = &group.get<Dict>("options");
      if (!own.parameters.contains(name)) report.unexpected.push_back(name);
    }
  }
  for (const auto& entry : own.parameters) {
    if (!options_of.contains(entry.first)) report.missing.push_back(entry.first);
  }
  if (!report.ok()) refuse("the saved optimizer has other parameters: ", report);

  std::vector<const Dict*> matched;
  for (const Names& group : own.groups) {
    const Dict* options = matched.emplace_back(group.empty() ? nullptr : options_of[group[0]]);
    for (const std::string& name : group) {
      const Dict* other = options_of[name];
      if (other != options && write_json(*other) != write_json(*options)) {
        refuse(in_quotes(group[0]), " and ", in_quotes(name), " are in one group, and were saved",
               " with different options: ", *options, " and ", *other);
      }
    }
  }
  return matched;
}

// Its history is kept as flat vectors over all parameters.
void require_order_of_lbfgs(const NamedGroups& own, const Value::List& saved_groups) {
  const auto saved = saved_groups.at(0).as<Dict>().get<Names>("parameters");
  if (saved != own.groups.at(0)) {
    refuse("LBFGS needs its parameters in the order that they were saved in: ", quoted_list(saved));
  }
}

void restore_optimizer(Optimizer& optimizer, const NamedGroups& own, const Dict& state) {
  if (!is_state_of("optimizer", state)) refuse("expected the state of an optimizer");
  const OptimizerFields& fields = OptimizerFields::of(optimizer);
  if (const auto& type = state.get<std::string>("type"); type != fields.name()) {
    refuse("the saved optimizer is ", type, ", and this one is ", fields.name());
  }
  const auto& saved_groups = state.get<Value::List>("groups");
  const std::vector<const Dict*> options = match_groups(own, saved_groups);
  if (fields.name() == "LBFGS") require_order_of_lbfgs(own, saved_groups);
  const TensorLoad values(own.loose, state.get<Dict>("parameters"), TensorLoad::Types::same);
  if (!values.report().ok()) refuse("its parameters differ from those saved: ", values.report());

  std::remove_reference_t<decltype(optimizer.state())> loaded;
  for (const auto& [name, saved] : state.get<Dict>("state")) {
    const auto& parameter = own.parameters.get<at::Tensor>(name);
    try {
      const Dict& entries = saved.as<Dict>();
      if (entries.size() > (entries.contains(kFloat32) ? 1 : 0)) {
        loaded[parameter.unsafeGetTensorImpl()] = fields.load(entries, parameter);
      }
    } catch (const Error& error) {
      refuse("for ", in_quotes(name), ", ", error.what());
    }
  }
  auto& groups = optimizer.param_groups();
  for (size_t i = 0; i < groups.size(); ++i) {
    if (options[i] != nullptr) fields.load(*groups[i].options().clone(), *options[i]);
  }

  if (auto* custom = dynamic_cast<StatefulOptimizer*>(&optimizer)) {
    custom->load_state_dict(state.get<Dict>("own"));
  } else if (state.contains("archive")) {
    load_through_archive(optimizer, state.get<Dict>("archive"));
  } else {
    optimizer.state() = std::move(loaded);
  }
  if (auto* wide = dynamic_cast<WideWeights*>(&optimizer)) {
    for (const auto& [name, parameter] : own.parameters) {
      const Value* saved = state.get<Dict>("state").find(name);
      const Value* copy = saved != nullptr ? saved->as<Dict>().find(kFloat32) : nullptr;
      wide->set_float32_copy(parameter.as<at::Tensor>(),
                             copy != nullptr ? copy->as<at::Tensor>() : at::Tensor());
    }
  }
  OptimizerShards::keep_own_state(optimizer);
  for (size_t i = 0; i < groups.size(); ++i) {
    if (options[i] != nullptr) fields.load(groups[i].options(), *options[i]);
  }
  values.apply();
}

Value::List describe_groups(const Optimizer& optimizer, const NamedGroups& own) {
  const OptimizerFields& fields = OptimizerFields::of(optimizer);
  Value::List groups;
  for (const auto& group : optimizer.param_groups()) {
    groups.emplace_back(
        Dict{{"parameters", own.groups[groups.size()]}, {"options", fields.save(group.options())}});
  }
  return groups;
}

Dict describe_optimizer(const Optimizer& optimizer, const NamedGroups& own) {
  const OptimizerFields& fields = OptimizerFields::of(optimizer);
  const auto* custom = dynamic_cast<const StatefulOptimizer*>(&optimizer);
  const Value archive =
      custom != nullptr ? Value() : save_through_archive(optimizer, fields.name() != "custom");
  const auto* wide = dynamic_cast<const WideWeights*>(&optimizer);
  Dict states;
  for (const auto& [name, value] : own.parameters) {
    const auto& parameter = value.as<at::Tensor>();
    const auto found = optimizer.state().find(parameter.unsafeGetTensorImpl());
    Dict entries;
    if (custom == nullptr && archive.is_null() && found != optimizer.state().end() &&
        found->second) {
      entries = fields.save(*found->second);
    }
    if (wide != nullptr && wide->float32_copy(parameter).defined())
      entries[kFloat32] = wide->float32_copy(parameter);
    if (!entries.empty()) states[name] = std::move(entries);
  }
  Dict described{{"kind", "optimizer"},
                 {"type", fields.name()},
                 {"groups", describe_groups(optimizer, own)},
                 {"state", std::move(states)},
                 {"parameters", detached(own.loose)},
                 {"own", custom != nullptr ? Value(custom->state_dict()) : Value()}};
  if (!archive.is_null()) described["archive"] = archive;
  if (OptimizerShards::is_sharded(optimizer)) {
    if (custom != nullptr || !archive.is_null())
      refuse("the shards of an optimizer that saves itself cannot be joined, or saved");
    described["sharded"] = true;
  }
  return described;
}

}  // namespace

Value::List optimizer_groups(const Optimizer& optimizer, const Dict& named_parameters) {
  return describe_groups(optimizer, {optimizer, named_parameters});
}

Dict loose_parameters(const Optimizer& optimizer, const Dict& named_parameters) {
  return NamedGroups(optimizer, named_parameters).loose;
}

Dict optimizer_state(const Optimizer& optimizer, const Dict& named_parameters) {
  try {
    return describe_optimizer(optimizer, {optimizer, named_parameters});
  } catch (const Error& error) {
    fail("state_dict", error.what());
  }
}

void load_optimizer_state(Optimizer& optimizer, const Dict& named_parameters, const Dict& state) {
  try {
    restore_optimizer(optimizer, {optimizer, named_parameters}, state);
  } catch (const Error& error) {
    fail("load_state_dict", error.what());
  }
}

}  // namespace detail

Dict state_dict(const torch::optim::Optimizer& optimizer, const ModuleRef& model) {
  return detail::optimizer_state(optimizer, detail::parameters_by_name(model));
}

void load_state_dict(torch::optim::Optimizer& optimizer, const ModuleRef& model,
                     const Dict& state) {
  detail::load_optimizer_state(optimizer, detail::parameters_by_name(model), state);
}

}  // namespace firesteel
