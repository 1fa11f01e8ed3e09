// How a metric follows an engine: when it resets, reads the output, and writes to `state.metrics`.

#include <algorithm>
#include <limits>
#include <map>

#include "firesteel/devices/backend.h"
#include "firesteel/distributed/ranks.h"
#include "firesteel/engine/access.h"
#include "firesteel/engine/metric_names.h"
#include "firesteel/engine/seen_samples.h"
#include "firesteel/metrics/node.h"
#include "firesteel/metrics/step_notes.h"

namespace firesteel {
namespace {

using detail::Gatherer;
using detail::MetricNames;
using detail::MetricNode;
using detail::Place;
using detail::Ticket;

bool has_event(const EventSet& set, Event event) {
  return std::ranges::count(set.items(), event, &EventSet::Item::event) > 0;
}

// An engine's gatherers, by the events that reset and update them.
struct Gatherers {
  std::map<std::vector<uint32_t>, std::shared_ptr<Gatherer>> by_events;

  std::shared_ptr<Gatherer> of(const MetricUsage& usage) {
    std::vector<uint32_t> ids;
    for (const EventSet* set : {&usage.reset, &usage.update}) {
      for (const EventSet::Item& item : set->items()) {
        if (!item.filters.empty())
          return std::make_shared<Gatherer>();  // Filters cannot be compared.
        ids.push_back(item.event.id());
      }
      ids.push_back(std::numeric_limits<uint32_t>::max());
    }
    return by_events.try_emplace(ids, std::make_shared<Gatherer>()).first->second;
  }
};

Ticket ticket_of(const EngineBase& engine) {
  // An event of the user's own may fire several times in an iteration.
  const Event event = engine.last_event();
  const bool own = event.id() >= static_cast<uint32_t>(detail::BuiltIn::count);
  return {&engine.state(), own ? -engine.count(event) : engine.state().iteration};
}

// One batch may be masked as a whole. That is NaN on an accelerator, and so on the host too.
Value value_to_publish(const MetricNode& node, Place place) {
  try {
    return node.compute(place);
  } catch (const NotComputableError&) {
    // In a plan every read gives zero, also that of the count of samples.
    if (!detail::backend_of(c10::kXLA).holds_values()) return 0.0;
    if (place == Place::host) throw;
    return std::numeric_limits<double>::quiet_NaN();
  }
}

void claim_name(MetricNames& names, const std::string& key,
                const std::shared_ptr<const MetricNames::Owner>& owner) {
  const MetricNames::Owner* other = names.find(key);
  if (other == owner.get()) return;
  if (other != nullptr) {
    detail::fail("Metric::attach", "the metrics '", other->name, "' and '", owner->name,
                 "' both give '", key,
                 "', so one would replace the other; give them names or keys of their own");
  }
  names.owners[key] = owner;
}

void publish(Dict& metrics, MetricNames& names,
             const std::shared_ptr<const MetricNames::Owner>& owner, Value value) {
  if (value.kind() == Value::Kind::dict) {
    for (const auto& [key, item] : value.as<Dict>()) {
      if (key == owner->name)
        detail::fail("Metric::attach", "expected a name that is no key of the result, got '", key,
                     "'");
      claim_name(names, key, owner);
      metrics[key] = item;
    }
  }
  metrics[owner->name] = std::move(value);
}

void track_metric(EngineBase& engine, const std::string& name, const MetricNode::Pointer& node,
                  const std::shared_ptr<Gatherer>& gatherer, const MetricHandle& handle) {
  AnyStateful state = AnyStateful::of(node);
  state.state_dict = [=] { return node->state_dict_for(gatherer); };
  state.load_state_dict = [=](const Dict& saved) {
    node->turn_to(gatherer);
    node->load_state_dict(saved);
  };
  if (!gatherer->tracked.insert(node.get()).second) return;
  detail::track_state(engine, "metric " + name, state,
                      {.is_in_use = [handle] { return handle.attached(); }});
}

// Tells the step what it has to keep for this metric.
void note_needs(const MetricNode& node, detail::StepNotes& notes) {
  constexpr std::string_view kOfTheLoss[]{"Average", "Frequency", "GeometricAverage", "ModelLoss",
                                          "RunningAverage"};
  notes.wants_losses |= node.name() == "ModelLoss";
  // A transform has the name of the metric that it feeds, and may read anything.
  const bool transforms = node.children().size() == 1 && node.children()[0]->name() == node.name();
  notes.wants_prediction |= transforms || std::ranges::count(kOfTheLoss, node.name()) == 0;
  for (const MetricNode::Pointer& child : node.children()) note_needs(*child, notes);
}

}  // namespace

MetricHandle Metric::attach_to(EngineBase& engine, detail::InputReader read_output,
                               const std::string& name,
                               const std::optional<MetricUsage>& usage) const {
  if (name.empty()) detail::fail(node_->name() + "::attach", "expected a name, got an empty one");
  const auto notes = detail::part_of<detail::StepNotes>(engine);
  note_needs(*node_, *notes);
  const auto read = [read_output, notes](EngineBase& self) {
    MetricInput input = read_output(self);
    input.notes = notes.get();
    return input;
  };
  const auto names = detail::part_of<MetricNames>(engine);
  const auto owner = std::make_shared<MetricNames::Owner>(MetricNames::Owner{
      .name = name,
      .goal = [node = node_, of_loss = read(engine).value_is_loss](const std::string& key) {
        return node->goal(key, of_loss);
      }});
  claim_name(*names, name, owner);

  const MetricUsage when = usage ? *usage : node_->default_usage();
  const Place place =
      has_event(when.publish, events::iteration_completed) ? Place::device : Place::host;
  const auto gatherer = detail::part_of<Gatherers>(engine)->of(when);
  MetricHandle handle;
  const auto on = [&](const EventSet& set, const auto& handler) {
    const auto call = [node = node_, gatherer, handler](EngineBase& self) {
      node->turn_to(gatherer);
      handler(self, *node);
    };
    return handle.handlers_.emplace_back(engine.on(set, call, {.name = "metric " + name}));
  };

  on(when.reset, [](EngineBase& self, MetricNode& node) {
    if (self.last_event() != events::started || self.state().iteration == 0) node.reset();
  });
  if (has_event(when.update, events::epoch_completed)) {
    on(events::iteration_completed, [read](EngineBase& self, MetricNode& node) {
      if (!self.state().stand_in) node.gather(read(self), ticket_of(self));
    });
  }
  on(when.update, [read](EngineBase& self, MetricNode& node) {
    if (self.is_shared() && self.last_event() == events::epoch_completed) {
      node.pool_gathered(ticket_of(self));
    } else if (self.state().stand_in) {
      return;
    }
    node.update(read(self), ticket_of(self));
  });
  // Values that follow each batch are this rank's own, so that no step waits, until the epoch ends.
  const auto publish_value = [names, owner, place](EngineBase& self, MetricNode& node) {
    const Event event = self.last_event();
    const bool merged = self.is_shared() && (event == events::epoch_completed ||
                                             event == events::completed || place == Place::host);
    const MetricNode::Pointer whole =
        merged ? node.across_ranks(owner->name, detail::part_of<detail::SeenSamples>(self)->digest)
               : nullptr;
    publish(self.state().metrics, *names, owner, value_to_publish(merged ? *whole : node, place));
  };
  owner->publisher = on(when.publish, publish_value);
  if (place == Place::device && !has_event(when.publish, events::epoch_completed) &&
      distributed::get_world_size() > 1) {
    on(events::epoch_completed, publish_value);
  }
  track_metric(engine, name, node_, gatherer, handle);
  return handle;
}

}  // namespace firesteel
