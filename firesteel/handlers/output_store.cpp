#include "firesteel/handlers/output_store.h"

#include <algorithm>

#include "firesteel/checkpoint/snapshot.h"
#include "firesteel/core/tensors/map_tensors.h"
#include "firesteel/engine/access.h"

namespace firesteel {

EpochOutputStore::EpochOutputStore() : data_(std::make_shared<Value::List>()) {}

void EpochOutputStore::watch(EngineBase& engine, detail::ValueReader read) const {
  const HandlerOptions named{.name = "EpochOutputStore"};
  const auto data = data_;
  const auto load = [data](const Dict& state) {
    *data = detail::host_snapshot(state).get<Value::List>("data");
  };
  const auto store = [data, read = std::move(read)](EngineBase& self) {
    data->push_back(detail::map_tensors(
        read(self), [](const at::Tensor& tensor) { return tensor.detach().clone(); }));
  };
  const auto join = [](const Dict& /*first*/, const std::vector<Dict>& shares) {
    Value::List all;
    for (const Dict& share : shares)
      std::ranges::copy(share.get<Value::List>("data"), std::back_inserter(all));
    return Dict{{"data", all}};
  };
  detail::track_state(engine, named.name, {[data] { return Dict{{"data", *data}}; }, load, join});
  engine.on(events::epoch_started, [data] { data->clear(); }, named);
  engine.on(events::iteration_completed, store, named);
}

}  // namespace firesteel
