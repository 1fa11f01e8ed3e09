#include "firesteel/metrics/metric.h"

#include <algorithm>
#include <atomic>
#include <limits>

#include "firesteel/distributed/ranks.h"
#include "firesteel/metrics/node.h"

namespace firesteel {
namespace {

using detail::MetricNode;
using detail::Place;
using detail::Ticket;

class Transformed final : public MetricNode {
 public:
  Transformed(const Pointer& inner, detail::InputTransform transform)
      : MetricNode(inner->name(), {inner}), transform_(std::move(transform)) {}

  void gather(const MetricInput& input, Ticket ticket) override {
    transform_(input, [&](const MetricInput& read) { children_[0]->gather(read, ticket); });
  }
  // The transform may drop it.
  bool takes_mask() const override { return false; }

 private:
  void on_update(const MetricInput& input, Ticket ticket) override {
    transform_(input, [&](const MetricInput& read) { children_[0]->update(read, ticket); });
  }
  Value on_compute(Place place) const override { return children_[0]->compute(place); }
  Pointer copy() const override { return std::make_shared<Transformed>(*this); }

  detail::InputTransform transform_;
};

bool has_event(const EventSet& set, Event event) {
  return std::ranges::count(set.items(), event, &EventSet::Item::event) > 0;
}

// One batch may be masked as a whole. That is NaN on an accelerator, and so on the host too.
Value value_to_publish(const MetricNode& node, Place place) {
  try {
    return node.compute(place);
  } catch (const NotComputableError&) {
    if (place == Place::host) throw;
    return std::numeric_limits<double>::quiet_NaN();
  }
}

void publish(Dict& metrics, const std::string& name, Value value) {
  if (value.kind() == Value::Kind::dict) {
    for (const auto& [key, item] : value.as<Dict>()) {
      if (key == name) {
        detail::fail("Metric::attach", "expected a name that is no key of the result, got '", name,
                     "'");
      }
      metrics[key] = item;
    }
  }
  metrics[name] = std::move(value);
}

}  // namespace

void MetricHandle::remove() {
  for (HandlerHandle& handler : handlers_) handler.remove();
}

bool MetricHandle::attached() const {
  return std::ranges::any_of(handlers_, &HandlerHandle::attached);
}

Metric::Metric(MetricDefinition definition) : node_(detail::make_leaf(std::move(definition))) {}

const std::string& Metric::name() const { return node_->name(); }
void Metric::reset() { node_->reset(); }

void Metric::update(const MetricInput& input) {
  static std::atomic<int64_t> batches = 0;
  node_->update(input, {nullptr, ++batches});
}

void Metric::update(const at::Tensor& y_pred, const at::Tensor& y, const at::Tensor& mask) {
  update(MetricInput{.y_pred = y_pred, .y = y, .mask = mask});
}

Value Metric::compute() const { return node_->compute(Place::host); }
Dict Metric::state_dict() const { return node_->state_dict(); }
void Metric::load_state_dict(const Dict& state) { node_->load_state_dict(state); }
void Metric::merge(const Dict& state) { node_->merge(state); }
Metric Metric::across_ranks() const { return Metric(node_->across_ranks(node_->name())); }
Metric Metric::clone() const { return Metric(node_->clone()); }

Metric Metric::transformed(detail::InputTransform transform) const {
  return Metric(std::make_shared<Transformed>(node_, std::move(transform)));
}

MetricHandle Metric::attach_to(EngineBase& engine, detail::InputReader read,
                               const std::string& name,
                               const std::optional<MetricUsage>& usage) const {
  if (name.empty()) detail::fail(node_->name() + "::attach", "expected a name, got an empty one");
  const MetricUsage when = usage ? *usage : node_->default_usage();
  const auto ticket = [](EngineBase& self) {
    // An event of the user's own may fire several times in an iteration.
    const Event event = self.last_event();
    const bool own = event.id() >= static_cast<uint32_t>(detail::BuiltIn::count);
    return Ticket{&self.state(), own ? -self.count(event) : self.state().iteration};
  };
  const Place place =
      has_event(when.publish, events::iteration_completed) ? Place::device : Place::host;
  MetricHandle handle;
  const auto on = [&](const EventSet& set, auto handler) {
    handle.handlers_.push_back(engine.on(set, std::move(handler), {.name = "metric " + name}));
  };

  on(when.reset, [node = node_](EngineBase& self) {
    if (self.last_event() != events::started || self.state().iteration == 0) node->reset();
  });
  if (has_event(when.update, events::epoch_completed)) {
    on(events::iteration_completed, [node = node_, read, ticket](EngineBase& self) {
      if (!self.state().stand_in) node->gather(read(self), ticket(self));
    });
  }
  on(when.update, [node = node_, read, ticket](EngineBase& self) {
    if (self.is_shared() && self.last_event() == events::epoch_completed) {
      node->pool_gathered(ticket(self));
    } else if (self.state().stand_in) {
      return;
    }
    node->update(read(self), ticket(self));
  });
  // Values that follow each batch are this rank's own, so that no step waits, until the epoch ends.
  const auto publish_value = [node = node_, name, place](EngineBase& self) {
    const Event event = self.last_event();
    const bool merged = self.is_shared() && (event == events::epoch_completed ||
                                             event == events::completed || place == Place::host);
    publish(self.state().metrics, name,
            value_to_publish(merged ? *node->across_ranks(name) : *node, place));
  };
  on(when.publish, publish_value);
  if (place == Place::device && !has_event(when.publish, events::epoch_completed) &&
      distributed::get_world_size() > 1) {
    on(events::epoch_completed, publish_value);
  }
  engine.track("metric " + name, node_);
  return handle;
}

MetricSet::MetricSet(std::initializer_list<Entry> entries) {
  for (const auto& [name, metric] : entries) add(name, metric);
}

void MetricSet::add(std::string name, Metric metric) {
  if (std::ranges::count(entries_, name, &Entry::first) > 0) {
    detail::fail("MetricSet::add", "expected distinct names, got '", name, "' twice");
  }
  entries_.emplace_back(std::move(name), std::move(metric));
}

const Metric& MetricSet::at(std::string_view name) const {
  const auto found = std::ranges::find(entries_, name, &Entry::first);
  if (found == entries_.end()) detail::fail("MetricSet::at", "no metric is named '", name, "'");
  return found->second;
}

}  // namespace firesteel
