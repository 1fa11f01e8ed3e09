#include "firesteel/engine/saving/migration.h"

#include <algorithm>
#include <array>

#include "firesteel/core/error.h"

namespace firesteel::detail {
namespace {

std::string name_in_key(const std::string& key) {
  const size_t mark = key.rfind('#');
  const bool is_numbered = mark != std::string::npos && mark + 1 < key.size() &&
                           key.find_first_not_of("0123456789", mark + 1) == std::string::npos;
  return is_numbered ? key.substr(0, mark) : key;
}

// A window had no record of its loss scale, and counted a tied parameter's position once for each
// name.
Dict migrated_window(Dict window, const Dict& tracked, const std::string& number) {
  if (!window.contains("gradients")) return window;
  const Value* scaler = tracked.find("scaler" + number);
  if (scaler == nullptr) scaler = tracked.find("scaler");
  window["scale"] = scaler != nullptr ? scaler->as<Dict>().at("scale") : Value();
  const Value* optimizer = tracked.find("optimizer" + number);
  if (optimizer == nullptr || !optimizer->as<Dict>().contains("groups")) return window;

  std::vector<std::string> names;
  for (const Value& group : optimizer->as<Dict>().get<Value::List>("groups")) {
    std::ranges::copy(group.as<Dict>().get<std::vector<std::string>>("parameters"),
                      std::back_inserter(names));
  }
  Dict gradients;
  for (const auto& [key, gradient] : window.get<Dict>("gradients")) {
    const size_t position =
        key.starts_with('#') ? std::strtoull(key.c_str() + 1, nullptr, 10) : names.size();
    gradients[position < names.size() && names[position].starts_with('#') ? names[position] : key] =
        gradient;
  }
  window["gradients"] = std::move(gradients);
  return window;
}

Dict from_version_1(Dict state) {
  constexpr std::array<std::string_view, 4> kOfSteps{"model", "optimizer", "scaler", "accumulator"};
  Dict tracked = state.get<Dict>("tracked");
  Dict owners;
  for (const auto& [key, value] : state.get<Dict>("tracked")) {
    const std::string name = name_in_key(key);
    const bool of_step = std::ranges::count(kOfSteps, name) > 0;
    owners[key] = Dict{{"name", name}, {"attached", of_step ? "by a step" : "before the run"}};
    if (name == "accumulator")
      tracked[key] = migrated_window(value.as<Dict>(key), tracked, key.substr(name.size()));
  }
  state["tracked"] = std::move(tracked);
  state["owners"] = std::move(owners);
  state["begun"] = true;
  state["shared"] = true;
  state["idle"] = false;
  state["history"] = Dict{{"runs", 1}, {"restarts", 0}, {"more_epochs", false}};
  if (!state.contains("terminate_epoch")) state["terminate_epoch"] = false;

  Dict data = state.get<Dict>("data");
  data["pass_state"] = Value();
  data["replaced"] = false;
  state["data"] = std::move(data);
  state["version"] = 2;
  return state;
}

}  // namespace

Dict migrate_engine_state(const Dict& state) {
  const auto version = state.get<int64_t>("version");
  if (version != 1 && version != kEngineStateVersion) {
    fail("Engine::load_state_dict", "expected state of version ", kEngineStateVersion,
         " or earlier, got ", version, "; it needs a newer Firesteel");
  }
  return version == 1 ? from_version_1(state) : state;
}

}  // namespace firesteel::detail
