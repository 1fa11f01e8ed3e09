#include "firesteel/checkpoint/saved_objects.h"

#include <set>

#include "firesteel/checkpoint/beginnings.h"
#include "firesteel/checkpoint/file/state_layout.h"
#include "firesteel/checkpoint/modules/module_parts.h"
#include "firesteel/checkpoint/modules/tensor_load.h"
#include "firesteel/checkpoint/optimizers/optimizer_state.h"
#include "firesteel/checkpoint/random_state.h"
#include "firesteel/checkpoint/tracked_objects.h"
#include "firesteel/core/tensors/generator_state.h"
#include "firesteel/engine/access.h"
#include "firesteel/engine/saving/migration.h"
#include "firesteel/engine/saving/rank_shares.h"
#include "firesteel/io/input_file.h"
#include "firesteel/optim/ties.h"

namespace firesteel {
namespace detail {
namespace {

void load_or_refuse(const Dict& targets, const Dict& state, TensorLoad::Types types,
                    std::string_view what) {
  const TensorLoad load(targets, state, types);
  if (!load.report().ok()) refuse("the saved ", what, " differs from this one: ", load.report());
  load.apply();
}

SavedObjects modules_among(SavedObjects objects) {
  std::erase_if(objects, [](const SavedObject& saved) {
    return !std::holds_alternative<ModuleRef>(saved.object);
  });
  return objects;
}

// The module's name is part of a parameter's only if the optimizer spans several.
ParameterNames names_for(const torch::optim::Optimizer& optimizer, const SavedObjects& modules) {
  std::set<const void*> unnamed;
  for (const at::Tensor& parameter : parameters_of(optimizer))
    unnamed.insert(parameter.unsafeGetTensorImpl());
  Dict qualified;
  Dict plain;
  int used = 0;
  for (const SavedObject& module : modules) {
    Dict own = parameters_by_name(std::get<ModuleRef>(module.object));
    const size_t before = unnamed.size();
    for (const auto& [name, parameter] : own) {
      unnamed.erase(parameter.as<at::Tensor>().unsafeGetTensorImpl());
      qualified[module.name + '/' + name] = parameter;
    }
    if (unnamed.size() < before && ++used == 1) plain = std::move(own);
  }
  ParameterNames names{used > 1 ? qualified : plain, qualified};
  for (const auto& [name, parameter] : plain) names.all[name] = parameter;
  return names;
}

Tracking tracking_of(const SavedObject& saved, const SavedObjects& all,
                     const std::shared_ptr<TrackedObjects>& tracked) {
  if (const auto* module = std::get_if<ModuleRef>(&saved.object)) {
    return {.settings = [module = *module] { return module_settings(module); },
            .reconcile =
                [module = *module](Dict state, const Dict& first, const Dict& own,
                                   const std::string& key) {
                  return reconcile_module(module, std::move(state), {first, own, key});
                }};
  }
  if (const auto* optimizer = std::get_if<OptimizerRef>(&saved.object)) {
    drop_repeats(**optimizer);
    tracked->optimizers.push_back(*optimizer);
    const auto names = [optimizer = *optimizer, modules = modules_among(all)] {
      return names_for(*optimizer, modules);
    };
    return {.alias = &**optimizer,
            .settings =
                [optimizer = *optimizer, names, tracked] {
                  Dict settings = optimizer_settings(*optimizer, names().used);
                  settings["scheduled"] = tracked->rates.describe(*optimizer);
                  return settings;
                },
            .reconcile =
                [optimizer = *optimizer, names, tracked](Dict state, const Dict& first,
                                                         const Dict& own, const std::string& key) {
                  ParameterNames known = names();
                  for (const auto& [name, parameter] : tracked->parameters()) {
                    if (!known.all.contains(name)) known.all[name] = parameter;
                  }
                  return reconcile_optimizer(*optimizer, known, std::move(state),
                                             {first, own, key});
                }};
  }
  return {.is_users = !std::holds_alternative<EngineRef>(saved.object)};
}

// Gives each kind of object the one protocol.
struct Adapter {
  AnyStateful operator()(const AnyStateful& functions) const { return functions; }

  AnyStateful operator()(const ModuleRef& module) const {
    const auto save = [module] {
      Dict state{{"kind", "module"},
                 {"parameters", detached(parameters_by_name(module))},
                 {"buffers", detached(buffers_by_name(module))},
                 {"evaluating", evaluating_modules(module)},
                 {"frozen", frozen_parameters(module)}};
      if (const auto names = transient_buffers(module); !names.empty()) state["transient"] = names;
      return state;
    };
    const auto load = [module, exact = tracked != nullptr](const Dict& state) {
      using Names = std::vector<std::string>;
      const Dict saved = flatten_module_state(state);
      load_or_refuse(exact ? tensors_by_name(module) : tensors_to_load(module, saved), saved,
                     exact ? TensorLoad::Types::same : TensorLoad::Types::convertible, "model");
      if (!exact) return;
      set_evaluating_modules(module, state.get<Names>("evaluating"));
      set_frozen_parameters(module, state.get<Names>("frozen"));
    };
    return {save, load};
  }

  AnyStateful operator()(const OptimizerRef& optimizer) const {
    const auto names = [optimizer, modules = modules_among(all)] {
      return names_for(*optimizer, modules).used;
    };
    const auto save = [=, tracked = tracked] {
      const Dict named = names();
      Dict state = optimizer_state(*optimizer, named);
      const Dict loose = loose_parameters(*optimizer, named);
      state["frozen"] = frozen_among(loose);
      if (!tracked) return state;
      state["elsewhere"] = tracked->names_of(loose);
      state["scheduled"] = tracked->rates.describe(*optimizer);
      return state;
    };
    const auto load = [=, exact = tracked != nullptr](const Dict& state) {
      load_optimizer_state(*optimizer, names(), state);
      if (!exact || !state.contains("frozen")) return;
      set_frozen_among(loose_parameters(*optimizer, names()),
                       state.get<std::vector<std::string>>("frozen"));
    };
    return {save, load};
  }

  AnyStateful operator()(const EngineRef& engine) const {
    const auto save = [engine] {
      Dict state = engine.get().state_dict();
      state["kind"] = "engine";
      state["random"] = random_state_dict();
      return state;
    };
    const auto load = [engine, is_inner = tracked != nullptr](const Dict& state) {
      // Format 1 does not say so itself: an inner engine is between two runs when it is saved.
      Dict own = migrate_engine_state(state);
      if (is_inner && state.get<int64_t>("version") == 1) own["idle"] = true;
      engine.get().load_state_dict(own);
    };
    return {save, load, Loop::merge_ranks};
  }

  AnyStateful operator()(const at::Tensor& tensor) const {
    return {[tensor] { return Dict{{"kind", "tensor"}, {"value", tensor.detach()}}; },
            [tensor](const Dict& state) {
              load_or_refuse({{"value", tensor}}, {{"value", state.at("value")}},
                             TensorLoad::Types::same, "tensor");
            }};
  }

  AnyStateful operator()(const at::Generator& generator) const {
    return {[generator] { return Dict{{"state", generator_state(generator)}}; },
            [generator](const Dict& state) {
              set_generator_state(generator, state.get<at::Tensor>("state"));
            }};
  }

  const SavedObjects& all;
  std::shared_ptr<TrackedObjects> tracked{};  // Null unless an engine tracks the object.
};

// What runs between the load and the first step, such as the making of a loader or a handler of
// `started`, has drawn its numbers in the saved run already. Before more epochs on new data it has
// not.
void restore_generators(EngineBase& engine, const Dict& random) {
  load_random_state_dict(random);
  const auto again = [random](EngineBase& /*engine*/) { load_random_state_dict(random); };
  constexpr const char* kName = "random generators";
  const auto is_same_run = [iteration = engine.state().iteration](const EngineBase& self) {
    return self.state().iteration == iteration && !history_of(self).is_new_leg;
  };
  if (engine.is_running()) {
    if (is_same_run(engine)) engine.defer(again, kName);
    return;
  }
  const auto handle = std::make_shared<HandlerHandle>();
  const auto once = [=](EngineBase& self) {
    handle->remove();
    if (is_same_run(self)) self.defer(again, kName);
  };
  *handle = engine.on(events::started, once, {kName, Order::last});
}

bool is_whole(const SavedObjects& objects, const Dict& state) {
  if (objects.size() != 1) return false;
  const auto& object = objects[0].object;
  if (std::holds_alternative<EngineRef>(object)) {
    return is_state_of("engine", state) || state.contains("tracked");
  }
  return std::holds_alternative<ModuleRef>(object) && is_state_of("module", state);
}

}  // namespace

void check_objects(std::string_view where, const SavedObjects& objects) {
  std::set<std::string_view> names;
  for (const auto& [name, object] : objects) {
    if (name.empty() || !names.insert(name).second) {
      fail(where, "expected a name of its own for each object, got ", in_quotes(name));
    }
    const auto* functions = std::get_if<AnyStateful>(&object);
    const auto* tensor = std::get_if<at::Tensor>(&object);
    const auto* generator = std::get_if<at::Generator>(&object);
    if ((functions != nullptr && !(functions->state_dict && functions->load_state_dict)) ||
        (tensor != nullptr && !tensor->defined()) ||
        (generator != nullptr && !generator->defined())) {
      fail(where, "expected an object for ", in_quotes(name), ", got an empty one");
    }
  }
}

Dict state_of_objects(const SavedObjects& objects) {
  Dict states;
  for (const auto& [name, object] : objects) {
    Dict state = std::visit(Adapter{objects}, object).state_dict();
    if (is_whole(objects, state)) return state;
    states[name] = std::move(state);
  }
  return states;
}

void load_objects(const SavedObjects& objects, const Dict& state) {
  std::vector<Dict> parts;
  for (const SavedObject& saved : objects) {
    const auto part = part_of_shares(state, [&](const Dict& share) {
      return is_whole(objects, share) ? &share : find_saved_object(share, saved.name);
    });
    if (!part) refuse("it holds no ", in_quotes(saved.name));
    parts.push_back(*part);
  }
  bool first_engine = true;
  for (size_t i = 0; i < objects.size(); ++i) {
    const AnyStateful object = std::visit(Adapter{objects}, objects[i].object);
    const Dict own = merged_for(object, parts[i]);
    object.load_state_dict(own);
    const auto* engine = std::get_if<EngineRef>(&objects[i].object);
    if (engine != nullptr && own.contains("random") && std::exchange(first_engine, false)) {
      restore_generators(engine->get(), own.get<Dict>("random"));
    }
  }
}

}  // namespace detail

void track(EngineBase& engine, const SavedObjects& objects) {
  detail::check_objects("track", objects);
  for (const auto& [name, object] : objects) {
    const auto* other = std::get_if<EngineRef>(&object);
    if (other != nullptr && &other->get() == &engine) {
      detail::fail("track", "an engine cannot track itself, as ", detail::in_quotes(name));
    }
  }
  const auto tracked = detail::part_of<detail::TrackedObjects>(engine);
  std::ranges::copy(detail::modules_among(objects), std::back_inserter(tracked->modules));
  // The modules first, since an optimizer's state has the shapes that they are given.
  for (const bool modules : {true, false}) {
    for (const SavedObject& saved : objects) {
      if (std::holds_alternative<ModuleRef>(saved.object) != modules) continue;
      detail::track_state(engine, saved.name,
                          std::visit(detail::Adapter{objects, tracked}, saved.object),
                          detail::tracking_of(saved, objects, tracked));
    }
  }
}

}  // namespace firesteel
