#pragma once

#include <ATen/core/Generator.h>

#include <string>
#include <variant>
#include <vector>

#include "firesteel/checkpoint/modules/module_state.h"
#include "firesteel/engine/engine_base.h"
#include "firesteel/optim/optimizer_ref.h"

namespace firesteel {

/// Something to save, and its name in the checkpoint.
struct SavedObject {
  SavedObject(std::string name, ModuleRef module)
      : name(std::move(name)), object(std::move(module)) {}
  /// The optimizer's state is keyed by the names that its parameters have in the modules of the
  /// same list, so list the model too.
  SavedObject(std::string name, OptimizerRef optimizer)
      : name(std::move(name)), object(std::move(optimizer)) {}
  /// Saves the engine's counters, all that it tracks, and LibTorch's default generators.
  SavedObject(std::string name, EngineBase& engine)
      : name(std::move(name)), object(EngineRef(engine)) {}
  /// It is restored in place.
  SavedObject(std::string name, at::Tensor tensor)
      : name(std::move(name)), object(std::move(tensor)) {}
  SavedObject(std::string name, at::Generator generator)
      : name(std::move(name)), object(std::move(generator)) {}
  SavedObject(std::string name, AnyStateful functions)
      : name(std::move(name)), object(std::move(functions)) {}
  template <Stateful T>
  SavedObject(std::string name, const std::shared_ptr<T>& stateful)
      : name(std::move(name)), object(stateful ? AnyStateful::of(stateful) : AnyStateful()) {}

  std::string name;
  std::variant<ModuleRef, OptimizerRef, EngineRef, at::Tensor, at::Generator, AnyStateful> object;
};

/// As in `{{"model", model}, {"optimizer", optimizer}}`.
using SavedObjects = std::vector<SavedObject>;

/// Makes `objects` part of the engine's state. A supervised trainer does so for its model and
/// optimizer. A module also gets back its training modes and its frozen parameters.
FIRESTEEL_API void track(EngineBase& engine, const SavedObjects& objects);

namespace detail {

/// Throws if a name is empty or given twice, or an object is null.
void check_objects(std::string_view where, const SavedObjects& objects);

/// The objects' states by name. That of a lone module or engine is the whole result.
Dict state_of_objects(const SavedObjects& objects);
void load_objects(const SavedObjects& objects, const Dict& state);

}  // namespace detail
}  // namespace firesteel
