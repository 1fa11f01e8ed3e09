#include "firesteel/metrics/metric.h"

#include <algorithm>
#include <atomic>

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

  std::optional<Goal> goal(const std::string& key, bool /*of_loss*/) const override {
    return children_[0]->goal(key, false);
  }

 private:
  void on_update(const MetricInput& input, Ticket ticket) override {
    transform_(input, [&](const MetricInput& read) { children_[0]->update(read, ticket); });
  }
  Value on_compute(Place place) const override { return children_[0]->compute(place); }
  Pointer copy() const override { return std::make_shared<Transformed>(*this); }

  detail::InputTransform transform_;
};

}  // namespace

void MetricHandle::remove() {
  for (HandlerHandle& handler : handlers_) handler.remove();
}

bool MetricHandle::attached() const {
  return std::ranges::any_of(handlers_, &HandlerHandle::attached);
}

Metric::Metric(MetricDefinition definition) : node_(detail::make_leaf(std::move(definition))) {}

const std::string& Metric::name() const { return node_->name(); }
std::optional<Goal> Metric::goal() const { return node_->goal("", false); }

void Metric::reset() { node_->reset(); }

void Metric::update(const MetricInput& input) {
  static std::atomic<int64_t> batches = 0;
  node_->update(input, {nullptr, ++batches, node_.get()});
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

MetricSet::MetricSet(std::initializer_list<Entry> entries) {
  for (const auto& [name, metric] : entries) add(name, metric);
}

void MetricSet::add(std::string name, Metric metric) {
  if (!positions_.emplace(name, entries_.size()).second) {
    detail::fail("MetricSet::add", "expected distinct names, got '", name, "' twice");
  }
  entries_.emplace_back(std::move(name), std::move(metric));
}

const Metric& MetricSet::at(std::string_view name) const {
  const auto found = positions_.find(std::string(name));
  if (found == positions_.end()) detail::fail("MetricSet::at", "no metric is named '", name, "'");
  return entries_[found->second].second;
}

}  // namespace firesteel
