#include "firesteel/handlers/checkpoint/resumed_weights.h"

#include "firesteel/checkpoint/file/state_layout.h"
#include "firesteel/checkpoint/snapshot.h"
#include "firesteel/checkpoint/tracked_objects.h"
#include "firesteel/core/tensors/same_value.h"
#include "firesteel/distributed/ranks.h"
#include "firesteel/engine/access.h"
#include "firesteel/engine/trial.h"
#include "firesteel/graph/watch/tensor_watch.h"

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

// The rates of the tracked optimizers' groups, around the handlers of `started` in the first run.
struct FirstRates {
  using Rates = std::vector<std::vector<double>>;

  static Rates now(const EngineBase& engine) {
    Rates all;
    for (const OptimizerRef& optimizer : part_of<TrackedObjects>(engine)->optimizers) {
      std::vector<double>& rates = all.emplace_back();
      for (const auto& group : optimizer->param_groups()) rates.push_back(group.options().get_lr());
    }
    return all;
  }

  void take_back(const EngineBase& engine, const Rates& loaded) const {
    const auto& optimizers = part_of<TrackedObjects>(engine)->optimizers;
    for (size_t i = 0; i < std::min({loaded.size(), before.size(), after.size()}); ++i) {
      auto& groups = optimizers[i]->param_groups();
      for (size_t g = 0;
           g < std::min({groups.size(), loaded[i].size(), before[i].size(), after[i].size()});
           ++g) {
        const double rate = groups[g].options().get_lr();
        // It set the same rate, or multiplied by the same factor.
        const double scaled = loaded[i][g] * after[i][g] / before[i][g];
        if (rate == after[i][g] || std::abs(rate - scaled) <= 1e-12 * std::abs(rate))
          groups[g].options().set_lr(loaded[i][g]);
      }
    }
  }

  Dict state_dict() const { return {{"before", before}, {"after", after}}; }
  void load_state_dict(const Dict& state) {
    before = state.get<Rates>("before");
    after = state.get<Rates>("after");
  }

  Rates before, after;
};

}  // namespace

void keep_resumed_rates(EngineBase& engine) {
  const auto first = std::make_shared<FirstRates>();
  track_state(engine, "first rates", first, {.is_optional = true});
  const auto start = [first, has_started = false](EngineBase& self) mutable {
    if (TrialScope::active() || std::exchange(has_started, true)) return;
    const auto settle = [first, earlier = FirstRates::now(self)](const EngineBase& later) {
      if (first->before.empty() && later.state().iteration == 0) {
        *first = {earlier, FirstRates::now(later)};
      } else if (!history_of(later).is_new_leg) {
        first->take_back(later, earlier);
      }
    };
    self.defer(settle, "save_and_resume");
  };
  engine.on(events::started, start, {"save_and_resume", Order::first});
}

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
