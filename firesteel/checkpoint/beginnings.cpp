#include "firesteel/checkpoint/beginnings.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <set>

#include "firesteel/checkpoint/file/state_layout.h"
#include "firesteel/checkpoint/modules/module_parts.h"
#include "firesteel/checkpoint/optimizers/optimizer_state.h"
#include "firesteel/core/tensors/same_value.h"
#include "firesteel/distributed/ranks.h"
#include "firesteel/engine/tracker.h"

namespace firesteel::detail {
namespace {

using NameList = std::vector<std::string>;

Dict shapes_of(const Dict& tensors) {
  Dict shapes;
  for (const auto& [name, tensor] : tensors) {
    if (!tensor.is_null()) shapes[name] = tensor.as<at::Tensor>().sizes().vec();
  }
  return shapes;
}

void resize_as_saved(const Dict& tensors, const Dict& saved, const Beginnings& began) {
  if (!same_values(began.saved.at("shapes"), began.own.at("shapes"))) return;
  for (const auto& [name, value] : tensors) {
    const Value* later = saved.find(name);
    if (later == nullptr || later->is_null() || value.is_null()) continue;
    const auto& tensor = value.as<at::Tensor>();
    if (const auto shape = later->as<at::Tensor>().sizes(); shape != tensor.sizes()) {
      tensor.set_data(at::empty(shape, tensor.options()));
      tensor.mutable_grad().reset();
    }
  }
}

// `state[list]` names the members of a set. Where the program begins otherwise than the saved run
// did, its choice holds.
void edit_names(Dict& state, const char* list, const Beginnings& began) {
  const auto names_in = [list](const Dict& dict) {
    const auto names = dict.get<NameList>(list);
    return std::set(names.begin(), names.end());
  };
  const std::set<std::string> saved = names_in(began.saved);
  const std::set<std::string> own = names_in(began.own);
  std::set<std::string> now = names_in(state);
  if (saved == own || now == own) return;
  std::erase_if(
      now, [&](const std::string& name) { return saved.contains(name) && !own.contains(name); });
  std::ranges::set_difference(own, saved, std::inserter(now, now.end()));
  state[list] = NameList(now.begin(), now.end());
  announce_edit(began.key, concat("the ", list, " parts"), began.saved.at(list),
                began.own.at(list));
}

std::vector<NameList> members_of(const Value& groups) {
  std::vector<NameList> members;
  for (const Value& group : groups.as<Value::List>())
    members.push_back(group.as<Dict>().get<NameList>("parameters"));
  return members;
}

void regroup_as_saved(torch::optim::Optimizer& optimizer, const ParameterNames& names,
                      const Dict& state, const Beginnings& began) {
  const std::vector<NameList> later = members_of(state.at("groups"));
  const std::vector<NameList> first = members_of(began.saved.at("groups"));
  if (later == first || first != members_of(optimizer_groups(optimizer, names.used))) return;
  const Dict loose = loose_parameters(optimizer, names.used);
  const Dict elsewhere = state.contains("elsewhere") ? state.get<Dict>("elsewhere") : Dict();
  std::vector<std::vector<at::Tensor>> groups;
  for (const NameList& members : later) {
    groups.emplace_back();
    for (const std::string& name : members) {
      const Value* parameter = names.all.contains(name) ? names.all.find(name) : loose.find(name);
      if (parameter == nullptr && elsewhere.contains(name))
        parameter = names.all.find(elsewhere.get<std::string>(name));
      if (parameter == nullptr) {
        throw Error(concat("the saved run added the parameter '", name,
                           "' to its optimizer, and no saved module has it;",
                           " add the same groups before run"));
      }
      groups.back().push_back(parameter->as<at::Tensor>());
    }
  }
  auto& own = optimizer.param_groups();
  while (own.size() > groups.size()) own.pop_back();
  for (size_t i = 0; i < groups.size(); ++i) {
    if (i == own.size()) own.emplace_back(std::vector<at::Tensor>(), optimizer.defaults().clone());
    own[i].params() = std::move(groups[i]);
  }
}

// The options of the group that holds `parameter`, or null.
const Dict* options_of(const Value& groups, const std::string& parameter) {
  for (const Value& group : groups.as<Value::List>()) {
    const auto members = group.as<Dict>().get<NameList>("parameters");
    const auto is_it = [&](const std::string& name) {
      return name == parameter || parameter.ends_with('/' + name);
    };
    if (std::ranges::any_of(members, is_it)) return &group.as<Dict>().get<Dict>("options");
  }
  return nullptr;
}

// Null unless a scheduler drives that group's rate. With `or_last`, a later group goes by the last.
const Dict* schedule_in(const Dict& holder, size_t group, bool or_last = false) {
  if (!holder.contains("scheduled")) return nullptr;
  const auto& all = holder.get<Value::List>("scheduled");
  if (or_last && !all.empty()) group = std::min(group, all.size() - 1);
  return group < all.size() && !all[group].is_null() ? &all[group].as<Dict>() : nullptr;
}

// A scheduled rate says nothing of what the program wants without that schedule. If the program
// still has the scheduler, that restores the rate afterwards.
Dict without_schedule(Dict group, size_t index, const Dict& schedule, const Dict* own,
                      const Beginnings& began) {
  const bool has_schedule = schedule_in(began.own, index, /*or_last=*/true) != nullptr;
  if (own == nullptr && has_schedule) return group;
  Dict options = group.get<Dict>("options");
  const double rate = (own != nullptr ? own->get<double>("lr") : schedule.get<double>("initial")) *
                      schedule.get<double>("scale");
  if (!has_schedule && distributed::is_main_process()) {
    warn("the saved run had a schedule for lr in group ", index, " of '", began.key,
         "', and this program has none; the run goes on at ", rate);
  }
  options["lr"] = rate;
  group["options"] = std::move(options);
  return group;
}

Dict edited_group(Dict group, size_t index, const Dict* schedule, const Beginnings& began) {
  const auto members = group.get<NameList>("parameters");
  const Dict* saved = members.empty() ? nullptr : options_of(began.saved.at("groups"), members[0]);
  const Dict* own = members.empty() ? nullptr : options_of(began.own.at("groups"), members[0]);
  const bool was_scheduled =
      schedule != nullptr && schedule_in(began.saved, index, /*or_last=*/true) != nullptr;
  if (was_scheduled) group = without_schedule(std::move(group), index, *schedule, own, began);
  if (saved == nullptr || own == nullptr) return group;
  Dict options = group.get<Dict>("options");
  for (const auto& [name, value] : *own) {
    if (name == "lr" && was_scheduled) continue;
    const Value* earlier = saved->find(name);
    // A value that equals the run's latest has been loaded from the same checkpoint.
    if (earlier == nullptr || same_values(*earlier, value) || same_values(options.at(name), value))
      continue;
    // A new scheduler has set the rate, and is announced itself.
    if (name != "lr" || schedule_in(began.own, index) == nullptr)
      announce_edit(began.key, concat(name, " in group ", index), *earlier, value);
    options[name] = name == "lr" ? Value(edited_rate(options.get<double>(name),
                                                     earlier->as<double>(), value.as<double>()))
                                 : value;
  }
  group["options"] = std::move(options);
  return group;
}

}  // namespace

Value::List ScheduledRates::describe(const torch::optim::Optimizer& optimizer) const {
  Value::List groups(optimizer.param_groups().size());
  for (int64_t group = 0; group < std::ssize(groups); ++group) {
    for (const auto& scheduler : schedulers) {
      if (const auto rate = scheduler(optimizer, group))
        groups[group] = Dict{{"initial", rate->initial}, {"scale", rate->scale}};
    }
  }
  return groups;
}

double edited_rate(double now, double saved, double own) {
  if (own == saved || own == now) return now;
  return now == saved || saved == 0 ? own : now / saved * own;
}

Dict module_settings(const ModuleRef& module) {
  return {{"shapes", shapes_of(tensors_by_name(module))},
          {"frozen", frozen_parameters(module)},
          {"evaluating", evaluating_modules(module)}};
}

Dict reconcile_module(const ModuleRef& module, Dict state, const Beginnings& began) {
  resize_as_saved(tensors_by_name(module), flatten_module_state(state), began);
  edit_names(state, "frozen", began);
  edit_names(state, "evaluating", began);
  return state;
}

Dict optimizer_settings(const torch::optim::Optimizer& optimizer, const Dict& named_parameters) {
  const Dict loose = loose_parameters(optimizer, named_parameters);
  return {{"groups", optimizer_groups(optimizer, named_parameters)},
          {"shapes", shapes_of(loose)},
          {"frozen", frozen_among(loose)}};
}

Dict reconcile_optimizer(torch::optim::Optimizer& optimizer, const ParameterNames& names,
                         Dict state, const Beginnings& began) {
  if (!is_state_of("optimizer", state)) return state;
  regroup_as_saved(optimizer, names, state, began);
  resize_as_saved(loose_parameters(optimizer, names.used), state.get<Dict>("parameters"), began);
  edit_names(state, "frozen", began);
  Value::List groups;
  for (const Value& group : state.get<Value::List>("groups"))
    groups.emplace_back(
        edited_group(group.as<Dict>(), groups.size(), schedule_in(state, groups.size()), began));
  state["groups"] = std::move(groups);
  return state;
}

}  // namespace firesteel::detail
