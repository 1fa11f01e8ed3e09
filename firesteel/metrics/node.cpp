#include "firesteel/metrics/node.h"

#include <algorithm>
#include <limits>

#include "firesteel/core/tensors/digest.h"
#include "firesteel/core/tensors/map_tensors.h"
#include "firesteel/distributed/collectives.h"
#include "firesteel/metrics/common.h"

namespace firesteel::detail {
namespace {

constexpr int64_t kMetricVersion = 1;

template <class F>
decltype(auto) naming_errors(const std::string& metric, std::string_view function, const F& body) {
  try {
    return body();
  } catch (const UnnamedEmptyError& error) {
    throw NotComputableError(concat(metric, "::", function, ": ", error.what()));
  } catch (const UnnamedError& error) {
    fail(concat(metric, "::", function), error.what());
  } catch (const c10::Error& error) {
    fail(concat(metric, "::", function), message_of(error));
  }
}

Value number_if_host_scalar(const at::Tensor& tensor) {
  if (tensor.dim() > 0 || !tensor.is_cpu()) return tensor;
  return tensor.is_floating_point() ? Value(tensor.item<double>()) : Value(tensor.item<int64_t>());
}

/// The last batch that a metric was given by hand, and the metrics through which it came.
class LastBatch {
 public:
  /// Whether the same tensors have come before, and only through other metrics.
  bool is_repeat(const MetricInput& input, const MetricNode* through) const {
    return !through_.empty() && std::ranges::count(through_, through) == 0 &&
           std::ranges::equal(tensors_, marks_of(input));
  }

  void add_way(const MetricNode* through) { through_.push_back(through); }

  void replace(const MetricInput& input, const MetricNode* through) {
    tensors_ = marks_of(input);
    through_.clear();
    if (!tensors_.empty()) add_way(through);
  }

 private:
  // The weak pointer keeps the address from being used again.
  using Mark =
      std::pair<c10::weak_intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>, int64_t>;
  using Marks = c10::SmallVector<Mark, 3>;

  static Marks marks_of(const MetricInput& input) {
    Marks marks;
    for (const at::Tensor* tensor :
         {&input.y_pred, &input.y, &input.mask, &input.groups, &input.value}) {
      if (tensor->defined())
        marks.emplace_back(tensor->getIntrusivePtr(),
                           tensor->is_inference() ? 0 : tensor->_version());
    }
    return marks;
  }

  Marks tensors_;
  std::vector<const MetricNode*> through_;
};

class Leaf final : public MetricNode {
 public:
  explicit Leaf(MetricDefinition definition)
      : MetricNode(definition.name), definition_(std::move(definition)) {}

  bool takes_mask() const override { return definition_.takes_mask; }

  std::optional<Goal> goal(const std::string& key, bool of_loss) const override {
    if (definition_.goal) return definition_.goal;
    if (of_loss && (name_ == "Average" || name_ == "GeometricAverage")) return Goal::minimize;
    return MetricNode::goal(key, of_loss);
  }

 private:
  void on_reset() override {
    on_load();
    if (definition_.reset) definition_.reset(state_);
  }

  void on_load() override { last_batch_ = {}; }

  void on_update(const MetricInput& input, Ticket ticket) override {
    if (input.mask.defined() && !takes_mask()) expected("no mask, which this metric cannot heed");
    if (ticket.by_hand == nullptr) return definition_.update(state_, input);
    if (last_batch_.is_repeat(input, ticket.by_hand)) return last_batch_.add_way(ticket.by_hand);
    definition_.update(state_, input);
    last_batch_.replace(input, ticket.by_hand);
  }

  Value on_compute(Place place) const override {
    if (place == Place::host || MetricStateAccess::belongs_on_host(state_)) {
      const MetricState snapshot = MetricStateAccess::snapshot(state_);
      MetricStateAccess::report_rejected(snapshot);
      return definition_.compute(snapshot);
    }
    Value value = definition_.compute(state_);
    const at::Tensor rejected = MetricStateAccess::any_rejected(state_);
    if (!rejected.defined()) return value;
    return map_tensors(value, [&](const at::Tensor& tensor) {
      if (!tensor.is_floating_point()) return tensor;
      return tensor.masked_fill(rejected.to(tensor.device()),
                                std::numeric_limits<double>::quiet_NaN());
    });
  }

  Pointer copy() const override { return std::make_shared<Leaf>(*this); }

  MetricDefinition definition_;
  LastBatch last_batch_;
};

}  // namespace

MetricNode::Pointer make_leaf(MetricDefinition definition) {
  if (!definition.update || !definition.compute) {
    fail(definition.name, "expected both update and compute, got an empty function");
  }
  auto leaf = std::make_shared<Leaf>(std::move(definition));
  leaf->reset();
  return leaf;
}

void MetricNode::reset() {
  for (const Pointer& child : children_) child->reset();
  state_ = {};
  updates_ = 0;
  last_ticket_ = {};
  merges_.clear();
  naming_errors(name_, "reset", [this] { on_reset(); });
}

void MetricNode::turn_to(const std::shared_ptr<Gatherer>& gatherer) {
  for (const Pointer& child : children_) child->turn_to(gatherer);
  if (!gatherer_) gatherer_ = gatherer;
  if (!gatherer_->owner_before(gatherer) && !gatherer.owner_before(*gatherer_)) return;
  parked_.push_back({*std::exchange(gatherer_, gatherer), std::exchange(state_, {}),
                     std::exchange(updates_, 0), std::exchange(last_ticket_, {})});
  parked_.remove_if([](const Parked& parked) { return parked.gatherer.expired(); });
  const auto own = std::ranges::find_if(
      parked_, [&](const Parked& parked) { return parked.gatherer.lock() == gatherer; });
  if (own == parked_.end()) return naming_errors(name_, "reset", [this] { on_reset(); });
  state_ = std::move(own->state);
  updates_ = own->updates;
  last_ticket_ = own->last_ticket;
  parked_.erase(own);
}

Dict MetricNode::state_dict_for(const std::shared_ptr<Gatherer>& gatherer) {
  const std::shared_ptr<Gatherer> last = gatherer_ ? gatherer_->lock() : nullptr;
  turn_to(gatherer);
  Dict state = state_dict();
  if (last) turn_to(last);
  return state;
}

std::optional<Goal> MetricNode::goal(const std::string& key, bool of_loss) const {
  if (const auto own = goal_of_builtin(name_); own || children_.empty()) return own;
  return children_.front()->goal(key, of_loss);
}

void MetricNode::update(const MetricInput& input, Ticket ticket) {
  if (ticket == last_ticket_) return;
  const at::NoGradGuard no_grad;
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
  try {
    naming_errors(name_, "update", [&] { on_update(input, ticket); });
  } catch (const Error&) {
    if (!input.has_several_heads) throw;
    fail(name_ + "::update",
         "expected one prediction and one target, and the step has several; choose with the",
         " step's model_transform or output_transform, or take the first with with_transform");
  }
  last_ticket_ = ticket;
  ++updates_;
}

Value MetricNode::compute(Place place) const {
  const at::NoGradGuard no_grad;
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
  return naming_errors(name_, "compute", [&] {
    if (updates_ == 0 && children_.empty()) too_few_samples();
    return map_tensors(on_compute(place), number_if_host_scalar);
  });
}

MetricNode::Pointer MetricNode::clone() const {
  Pointer fresh = copy();
  fresh->gatherer_.reset();
  fresh->parked_.clear();
  for (Pointer& child : fresh->children_) child = child->clone();
  fresh->reset();
  return fresh;
}

void MetricNode::gather(const MetricInput& input, Ticket ticket) {
  for (const Pointer& child : children_) child->gather(input, ticket);
}

void MetricNode::pool_gathered(Ticket ticket) {
  for (const Pointer& child : children_) child->pool_gathered(ticket);
}

MetricNode::Pointer MetricNode::across_ranks(std::string_view label, uint64_t samples) const {
  Dict own = state_dict();
  own["samples"] = static_cast<int64_t>(samples);
  Value::List shares = all_gather_values(own, concat("the merging of '", label, "'"));
  const auto has_same_samples = [&](const Value& share) {
    return share.as<Dict>().get<int64_t>("samples") == own.get<int64_t>("samples");
  };
  if (samples != 0 && std::ranges::all_of(shares, has_same_samples)) shares.resize(1);
  Pointer merged = clone();
  merged->load_shares(shares);
  return merged;
}

void MetricNode::load_shares(const Value::List& shares) {
  if (shares.empty()) reset();
  for (const Value& share : shares)
    restore(share.as<Dict>("a share"),
            &share == shares.data() ? Restoring::load : Restoring::merge);
}

MetricUsage MetricNode::default_usage() const {
  return children_.empty() ? MetricUsage::epoch_wise() : children_.front()->default_usage();
}

bool MetricNode::takes_mask() const {
  return std::ranges::all_of(children_, &MetricNode::takes_mask);
}

Dict MetricNode::state_dict() const {
  Value::List children;
  for (const Pointer& child : children_) children.emplace_back(child->state_dict());
  return {{"version", kMetricVersion},
          {"metric", name_},
          {"updates", updates_},
          {"state", state_.state_dict()},
          {"parts", std::move(children)}};
}

bool MetricNode::has_merged(uint64_t share, const MetricNode* through) {
  auto& counts = merges_[share];
  return std::ranges::any_of(
      counts, [own = counts[through]](const auto& entry) { return entry.second > own; });
}

void MetricNode::plan(const Dict& saved, Restoring how, const MetricNode* through,
                      std::vector<Change>& changes,
                      std::unordered_set<const MetricNode*>& planned) {
  if (!planned.insert(this).second) return;
  if (const auto version = saved.get<int64_t>("version"); version != kMetricVersion) {
    expected("state of version ", kMetricVersion, ", got ", version,
             "; it needs a newer Firesteel");
  }
  if (const auto& name = saved.get<std::string>("metric"); name != name_) {
    expected("the state of ", name_, ", got that of ", name);
  }
  const auto& children = saved.get<Value::List>("parts");
  if (children.size() != children_.size()) {
    expected("the state of ", children_.size(), " parts, got ", children.size());
  }
  Change change{this, {}, saved.get<int64_t>("updates")};
  change.state.load_state_dict(saved.get<Dict>("state"));
  if (how == Restoring::merge_by_hand) {
    change.share = digest_of(Value::List{saved.at("updates"), saved.at("state")});
    change.is_repeat = has_merged(change.share, through);
  }
  if (how != Restoring::load && !change.is_repeat) {
    MetricState merged = MetricStateAccess::snapshot(state_);
    if (children_.empty()) MetricStateAccess::take_out(change.state, clone()->state_);
    MetricStateAccess::merge(merged, change.state);
    change.state = std::move(merged);
    change.updates += updates_;
  }
  changes.push_back(std::move(change));
  for (size_t i = 0; i < children.size(); ++i) {
    children_[i]->plan(children[i].as<Dict>("a part"), how, through, changes, planned);
  }
}

void MetricNode::restore(const Dict& saved, Restoring how) {
  std::vector<Change> changes;
  std::unordered_set<const MetricNode*> planned;
  try {
    plan(saved, how, this, changes, planned);
  } catch (const std::exception& error) {
    fail(concat(name_, how == Restoring::load ? "::load_state_dict" : "::merge"),
         message_of(error));
  }
  for (Change& change : changes) {
    if (how == Restoring::load) change.node->merges_.clear();
    if (how == Restoring::merge_by_hand) ++change.node->merges_[change.share][this];
    if (change.is_repeat) continue;
    change.node->state_ = std::move(change.state);
    change.node->updates_ = change.updates;
    change.node->last_ticket_ = {};
    change.node->on_load();
  }
}

void MetricNode::load_state_dict(const Dict& saved) { restore(saved, Restoring::load); }

Dict MetricNode::merge_ranks(const Dict& /*first*/, const std::vector<Dict>& shares) const {
  const Pointer merged = clone();
  merged->load_shares({shares.begin(), shares.end()});
  return merged->state_dict();
}

void MetricNode::merge(const Dict& saved) { restore(saved, Restoring::merge_by_hand); }

}  // namespace firesteel::detail
