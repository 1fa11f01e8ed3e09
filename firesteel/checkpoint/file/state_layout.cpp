#include "firesteel/checkpoint/file/state_layout.h"

namespace firesteel::detail {

const Dict* find_saved_object(const Dict& state, std::string_view name) {
  if (is_state_of("engine", state)) return find_saved_object(state.get<Dict>("tracked"), name);
  const Value* own = state.find(name);
  if (own != nullptr && own->kind() == Value::Kind::dict) return &own->as<Dict>();
  for (const auto& [key, part] : state) {
    if (part.kind() != Value::Kind::dict) continue;
    if (key != "tracked" && !is_state_of("engine", part.as<Dict>())) continue;
    if (const Dict* found = find_saved_object(part.as<Dict>(), name)) return found;
  }
  return nullptr;
}

Dict without_transient(const Dict& state) {
  if (!is_state_of("module", state) || !state.contains("transient")) return state;
  Dict buffers = state.get<Dict>("buffers");
  for (const auto& name : state.get<std::vector<std::string>>("transient")) buffers.erase(name);
  Dict weights = state;
  weights["buffers"] = std::move(buffers);
  weights.erase("transient");
  return weights;
}

Dict flatten_module_state(const Dict& state) {
  if (!is_state_of("module", state)) return state;
  Dict flat = state.get<Dict>("parameters");
  for (const auto& [name, buffer] : state.get<Dict>("buffers")) flat[name] = buffer;
  return flat;
}

}  // namespace firesteel::detail
