#include "firesteel/checkpoint/optimizer_state.h"

#include <map>
#include <mutex>

#include "firesteel/checkpoint/json.h"
#include "firesteel/checkpoint/module_parts.h"
#include "firesteel/checkpoint/optimizer_fields.h"
#include "firesteel/checkpoint/state_layout.h"
#include "firesteel/checkpoint/tensor_load.h"
#include "firesteel/core/input_file.h"
#include "firesteel/optim/auto_optim.h"

namespace firesteel {
namespace detail {
namespace {

using torch::optim::Optimizer;
using Names = std::vector<std::string>;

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
      loaded[parameter.unsafeGetTensorImpl()] = fields.load(saved.as<Dict>(), parameter);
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
  } else {
    optimizer.state() = std::move(loaded);
    OptimizerShards::keep_own_state(optimizer);
  }
  for (size_t i = 0; i < groups.size(); ++i) {
    if (options[i] != nullptr) fields.load(groups[i].options(), *options[i]);
  }
  values.apply();
}

Dict describe_optimizer(const Optimizer& optimizer, const NamedGroups& own) {
  const OptimizerFields& fields = OptimizerFields::of(optimizer);
  const auto* custom = dynamic_cast<const StatefulOptimizer*>(&optimizer);
  Value::List groups;
  for (const auto& group : optimizer.param_groups()) {
    groups.emplace_back(
        Dict{{"parameters", own.groups[groups.size()]}, {"options", fields.save(group.options())}});
  }
  Dict states;
  for (const auto& [name, parameter] : own.parameters) {
    const auto found = optimizer.state().find(parameter.as<at::Tensor>().unsafeGetTensorImpl());
    if (custom == nullptr && found != optimizer.state().end() && found->second) {
      states[name] = fields.save(*found->second);
    }
  }
  if (custom == nullptr && fields.name() == "custom") {
    static std::once_flag once;
    std::call_once(once, [] {
      warn("only the learning rate of a custom optimizer is saved; if it has more state, derive it",
           " from firesteel::StatefulOptimizer as well");
    });
  }
  Dict described{{"kind", "optimizer"},
                 {"type", fields.name()},
                 {"groups", std::move(groups)},
                 {"state", std::move(states)},
                 {"parameters", detached(own.loose)},
                 {"own", custom != nullptr ? Value(custom->state_dict()) : Value()}};
  if (OptimizerShards::is_sharded(optimizer)) {
    if (custom != nullptr) refuse("the shards of a StatefulOptimizer cannot be joined, or saved");
    described["sharded"] = true;
  }
  return described;
}

}  // namespace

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
