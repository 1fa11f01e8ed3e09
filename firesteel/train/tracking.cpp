#include "firesteel/train/tracking.h"

#include "firesteel/checkpoint/saved_objects.h"

namespace firesteel::detail {

void track_training(EngineBase& engine, const ModelView& model, const OptimizerRef& optimizer) {
  SavedObjects objects;
  if (model.module) objects.emplace_back("model", ModuleRef(model.module));
  if (model.script) objects.emplace_back("model", ModuleRef(*model.script));
  objects.emplace_back("optimizer", optimizer);
  track(engine, objects);
}

}  // namespace firesteel::detail
