#include "firesteel/handlers/subjects/follow.h"

#include <algorithm>
#include <map>

#include "firesteel/checkpoint/modules/module_parts.h"
#include "firesteel/engine/access.h"
#include "firesteel/engine/trial.h"
#include "firesteel/handlers/subjects/step_audit.h"
#include "firesteel/train/training_steps.h"

namespace firesteel::detail {
namespace {

bool is_of_optimizer(Event event) {
  return event == events::gradients_ready || event == events::optimizer_stepped ||
         event == events::step_skipped;
}

class SubjectFollower {
 public:
  SubjectFollower(const EngineBase& engine, Subject subject, std::string who)
      : subject_(std::move(subject)),
        who_(std::move(who)),
        steps_(part_of<TrainingSteps>(engine)) {}

  bool is_own_event(const EngineBase& engine) const {
    if (!subject_.is_stepped_by) return true;
    if (const auto* optimizer = engine.event_optimizer()) return subject_.is_stepped_by(*optimizer);
    if (has_supervised_step()) return false;
    if (engine.last_event() == events::optimizer_stepped) require_own_step();
    return true;
  }

  void note(const EngineBase& engine) {
    if (!is_own_event(engine)) {
      ++of_others_[std::string(engine.last_event().name())];
    } else {
      has_fired_ = true;
    }
  }

  int64_t own_count(const EngineBase& engine) const {
    const auto others = of_others_.find(engine.last_event().name());
    return engine.count(engine.last_event()) - (others != of_others_.end() ? others->second : 0);
  }

  void start(EngineBase& engine, const std::shared_ptr<SubjectFollower>& self) {
    if (engine.state().iteration == 0) of_others_.clear();
    has_fired_ |= engine.state().optimizer_steps > 0;
    if (audit_ != nullptr || !needs_steps || has_supervised_step()) return;
    audit_ = StepAudit::of(engine).get();
    audit_->add(
        [self](EngineBase& /*engine*/, const TensorWatch& step, const TensorWatch* /*earlier*/) {
          if (!self->has_fired_ && !self->has_supervised_step() && self->has_trained(step))
            self->refuse("trains and does not fire it");
        });
  }

  void finish(const EngineBase& engine) const {
    const RunHistory& history = history_of(engine);
    if (has_fired_ || has_supervised_step() || history.is_stopping || history.is_more_epochs ||
        TrialScope::active())
      return;
    if (engine.state().iteration > 0 && engine.state().skipped_steps == 0)
      refuse("has never fired it");
  }

  Dict state_dict() const {
    Dict counts;
    for (const auto& [event, count] : of_others_) counts[event] = count;
    return counts;
  }

  void load_state_dict(const Dict& state) {
    of_others_.clear();
    for (const auto& [event, count] : state) of_others_[event] = count.as<int64_t>(event);
  }

  bool needs_steps = false;

 private:
  bool has_supervised_step() const {
    return std::ranges::any_of(steps_->steps, [this](const TrainingSteps::Step& step) {
      return !subject_.is_stepped_by || subject_.is_stepped_by(*step.optimizer);
    });
  }

  // More than half of the parameters that it used, since a forward pass may change one, as max_norm
  // does.
  bool has_trained(const TensorWatch& step) const {
    const StorageSet own = subject_.parameters ? storages_of(subject_.parameters()) : StorageSet();
    int64_t balance = 0;
    for (const TensorWatch::Use& use : step.uses()) {
      if (!subject_.parameters) {
        balance += use.is_trainable() && use.is_written && !use.is_overwritten ? 1 : 0;
      } else if (own.contains(storage_id(use.tensor)) && (use.is_written || use.is_trainable())) {
        balance += use.is_written ? 1 : -1;
      }
    }
    return balance > 0;
  }

  void require_own_step() const {
    const TensorWatch* step = audit_ != nullptr ? audit_->running() : nullptr;
    if (step == nullptr) return;
    const auto is_stepped = [step](const at::Tensor& tensor) { return step->has_written(tensor); };
    const auto is_other = [&](const TensorWatch::Use& use) {
      return use.is_trainable() && is_stepped(use.tensor);
    };
    if (std::ranges::none_of(subject_.parameters(), is_stepped) &&
        std::ranges::any_of(step->writes(), is_other)) {
      refuse("fires it for another optimizer too, without saying whose it is");
    }
  }

  [[noreturn]] void refuse(std::string_view what) const {
    fail(who_, "it follows events::optimizer_stepped, and the step ", what,
         "; after optimizer.step(), call engine.fire(fs::events::optimizer_stepped, optimizer), or "
         "attach it to another event");
  }

  Subject subject_;
  std::string who_;
  std::shared_ptr<TrainingSteps> steps_;
  StepAudit* audit_ = nullptr;  // The engine owns both.
  std::map<std::string, int64_t, std::less<>> of_others_;
  bool has_fired_ = false;
};

}  // namespace

Subject subject_of(const ModuleRef& model) {
  const auto parameters = [model] {
    std::vector<at::Tensor> found;
    for (const auto& entry : parameters_by_name(model))
      found.push_back(entry.second.as<at::Tensor>());
    return found;
  };
  // A model that no optimizer trains, such as another average, changes with the steps of any.
  if (std::ranges::none_of(parameters(), &at::Tensor::requires_grad)) return {};
  const auto is_stepped_by = [parameters, known = std::map<const void*, std::pair<size_t, bool>>()](
                                 const torch::optim::Optimizer& optimizer) mutable {
    auto& [groups, answer] = known[&optimizer];
    if (std::exchange(groups, optimizer.param_groups().size()) != optimizer.param_groups().size()) {
      answer = std::ranges::any_of(parameters_of(optimizer),
                                   [own = storages_of(parameters())](const at::Tensor& one) {
                                     return own.contains(storage_id(one));
                                   });
    }
    return answer;
  };
  return {is_stepped_by, parameters};
}

void follow(EngineBase& engine, const EventSet& on, const Subject& subject, const std::string& who,
            const std::function<void(EngineBase&)>& action) {
  const auto follower = std::make_shared<SubjectFollower>(engine, subject, who);
  std::vector<EventSet::Item> items = on.items();
  std::vector<EventSet::Item> noted;
  bool has_filters = false;
  for (EventSet::Item& item : items) {
    if (!is_of_optimizer(item.event)) continue;
    follower->needs_steps |= item.event == events::optimizer_stepped;
    has_filters |= !item.filters.empty();
    if (std::ranges::count(noted, item.event, &EventSet::Item::event) == 0)
      noted.push_back({item.event});
    item.filters = {[follower, filters = item.filters](const EngineBase& self, int64_t /*count*/) {
      const auto passes = [&](const EventSet::Filter& filter) {
        return filter(self, follower->own_count(self));
      };
      return follower->is_own_event(self) && std::ranges::all_of(filters, passes);
    }};
  }
  engine.on(EventSet(noted), [follower](const EngineBase& self) { follower->note(self); }, {who});
  engine.on(EventSet(items), action, {who});
  if (noted.empty()) return;
  if (has_filters)
    track_state(engine, "steps that " + who + " passed over", follower, {.is_optional = true});
  const auto start = [follower](EngineBase& self) { follower->start(self, follower); };
  if (engine.is_running()) start(engine);
  engine.on(events::started, start, {who, Order::last});
  if (follower->needs_steps)
    engine.on(events::completed, [follower](const EngineBase& self) { follower->finish(self); },
              {who, Order::last});
}

void on_new_run(EngineBase& engine, std::function<void()> action, const std::string& who) {
  const auto if_new = [action = std::move(action)](const EngineBase& self) {
    if (self.state().iteration == 0) action();
  };
  engine.on(events::started, if_new, {.name = who});
}

bool is_restarting(const EngineBase& engine) {
  return history_of(engine).is_restart && engine.state().iteration == 0;
}

int64_t version_of(const ModuleRef& module) {
  int64_t sum = 0;
  for (const auto& [name, value] : tensors_by_name(module)) {
    const auto& tensor = value.as<at::Tensor>();
    if (tensor.defined() && !tensor.is_inference()) sum += tensor._version();
  }
  return sum;
}

}  // namespace firesteel::detail
