#include "firesteel/handlers/checkpoint/resumed_weights.h"

#include "firesteel/checkpoint/snapshot.h"
#include "firesteel/checkpoint/state_layout.h"
#include "firesteel/core/same_value.h"
#include "firesteel/core/tensor_watch.h"
#include "firesteel/distributed/ranks.h"

namespace firesteel::detail {
namespace {

// The live tensors of each tracked object, by name.
Dict weights_by_object(const EngineBase& engine) {
  const Dict state = engine.state_dict();
  Dict weights;
  for (const auto& [key, value] : state.get<Dict>("tracked")) {
    const Dict& object = value.as<Dict>(key);
    if (is_state_of("module", object)) weights[key] = flatten_module_state(object);
    if (is_state_of("optimizer", object)) weights[key] = object.at("parameters");
    if (is_state_of("tensor", object)) weights[key] = Dict{{"value", object.at("value")}};
  }
  return weights;
}

// Returns whether any had changed.
bool put_back(const Dict& live, const Dict& kept) {
  bool has_changed = false;
  for (const auto& [name, value] : live) {
    if (value.kind() != Value::Kind::tensor || !kept.contains(name)) continue;
    const auto& now = value.as<at::Tensor>();
    const auto& before = kept.get<at::Tensor>(name);
    if (now.sizes() != before.sizes() || now.dtype() != before.dtype() || same_values(now, before))
      continue;
    overwrite(now, before);
    has_changed = true;
  }
  return has_changed;
}

}  // namespace

// It compares values, since a write through `data()` or `set_data` leaves a version as it is.
void keep_resumed_weights(EngineBase& engine) {
  const auto restore = [kept = host_snapshot(weights_by_object(engine))](const EngineBase& self) {
    for (const auto& [key, live] : weights_by_object(self)) {
      if (kept.contains(key) && put_back(live.as<Dict>(), kept.get<Dict>(key)) &&
          distributed::is_main_process()) {
        warn("save_and_resume: a handler of started has changed '", key,
             "', and the run goes on with the saved values");
      }
    }
  };
  engine.defer(restore, "save_and_resume");
}

}  // namespace firesteel::detail
