#include "firesteel/handlers/subjects/score.h"

namespace firesteel {

Score::Score(std::string metric)
    : metric_(metric), read_([metric = std::move(metric)](const EngineBase& engine) {
        return engine.state().metrics.get<double>(metric);
      }) {}

std::function<int64_t(const EngineBase&)> global_step_from_engine(EngineBase& engine,
                                                                  std::optional<Event> event) {
  return [source = EngineRef(engine), event](const EngineBase& caller) {
    return source.get().count(event.value_or(caller.last_event()));
  };
}

}  // namespace firesteel
