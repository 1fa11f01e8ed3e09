#pragma once

#include <list>
#include <memory>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "firesteel/metrics/metric.h"

namespace firesteel::detail {

/// Tells one batch from the next, so that a metric which several others share counts it once.
struct Ticket {
  const void* owner = nullptr;
  int64_t number = 0;
  const MetricNode* by_hand = nullptr;  ///< The metric whose `update` the program called.
  bool operator==(const Ticket&) const = default;
};

/// Where a value is computed. `host` waits for the device and throws for bad input. `device` waits
/// only where the formula must, and gives NaN for bad input.
enum class Place : uint8_t { host, device };

/// Stands for one engine with one MetricUsage. A metric keeps a separate state for each gatherer,
/// and metrics that are attached with the same one share the states of their common parts.
struct Gatherer {
  std::unordered_set<const MetricNode*> tracked;
};

/// What a Metric handle points to: a state, and the metrics that it is built from.
class MetricNode {
 public:
  using Pointer = std::shared_ptr<MetricNode>;

  explicit MetricNode(std::string name, std::vector<Pointer> children = {})
      : name_(std::move(name)), children_(std::move(children)) {}
  MetricNode(const MetricNode&) = default;
  MetricNode& operator=(const MetricNode&) = delete;
  virtual ~MetricNode() = default;

  const std::string& name() const { return name_; }
  const MetricState& state() const { return state_; }
  const std::vector<Pointer>& children() const { return children_; }

  void reset();
  /// Switches this metric and its parts to the state that they keep for `gatherer`. The state in
  /// use until now is kept for its own gatherer.
  void turn_to(const std::shared_ptr<Gatherer>& gatherer);
  /// The `state_dict` of what it holds for that gatherer.
  Dict state_dict_for(const std::shared_ptr<Gatherer>& gatherer);
  void update(const MetricInput& input, Ticket ticket);
  Value compute(Place place) const;
  Pointer clone() const;
  /// A clone that holds the merged states of all ranks. `samples` is `SeenSamples::digest`: if it
  /// is the same on all ranks and not 0, the clone has rank 0's state alone. Errors call the metric
  /// `label`.
  Pointer across_ranks(std::string_view label, uint64_t samples = 0) const;

  Dict state_dict() const;
  /// Both change nothing if they throw.
  void load_state_dict(const Dict& saved);
  void merge(const Dict& saved);
  /// As `AnyStateful::merge_ranks`.
  Dict merge_ranks(const Dict& first, const std::vector<Dict>& shares) const;

  /// Lets a metric gather every batch although it is updated once an epoch.
  virtual void gather(const MetricInput& input, Ticket ticket);
  /// Merges what `gather` has collected over all ranks, before the update with `ticket`.
  virtual void pool_gathered(Ticket ticket);
  virtual MetricUsage default_usage() const;
  virtual bool takes_mask() const;
  /// Which way its value gets better, or with a `key`, that entry of its value. `of_loss` says that
  /// an average reads a loss, so that lower is better.
  virtual std::optional<Goal> goal(const std::string& key, bool of_loss) const;

 protected:
  virtual void on_reset() {}
  virtual void on_load() {}
  virtual void on_update(const MetricInput& input, Ticket ticket) = 0;
  virtual Value on_compute(Place place) const = 0;
  virtual Pointer copy() const = 0;

  std::string name_;
  std::vector<Pointer> children_;
  MetricState state_;

 private:
  struct Change {
    MetricNode* node;
    MetricState state;
    int64_t updates;
    uint64_t share = 0;      // The digest of what is merged by hand.
    bool is_repeat = false;  // It has come through another metric already.
  };
  struct Parked {
    std::weak_ptr<Gatherer> gatherer;
    MetricState state;
    int64_t updates;
    Ticket last_ticket;
  };

  enum class Restoring : uint8_t { load, merge, merge_by_hand };

  void plan(const Dict& saved, Restoring how, const MetricNode* through,
            std::vector<Change>& changes, std::unordered_set<const MetricNode*>& planned);
  void load_shares(const Value::List& shares);
  void restore(const Dict& saved, Restoring how);
  bool has_merged(uint64_t share, const MetricNode* through);

  int64_t updates_ = 0;
  Ticket last_ticket_;
  std::optional<std::weak_ptr<Gatherer>> gatherer_;  // Empty until an engine uses it.
  std::list<Parked> parked_;
  // How often each share has been merged by hand, through each metric of which this is a part.
  std::unordered_map<uint64_t, std::unordered_map<const MetricNode*, int64_t>> merges_;
};

struct MetricAccess {
  static const MetricNode::Pointer& node(const Metric& metric) { return metric.node_; }
  static Metric wrap(MetricNode::Pointer node) { return Metric(std::move(node)); }
};

struct MetricStateAccess {
  /// A copy on the CPU that shares nothing with `state`.
  static MetricState snapshot(const MetricState& state);
  static void merge(MetricState& into, const MetricState& from);
  /// Subtracts from `state` the sums and rows that `reset` wrote, given as `prior`, so that a merge
  /// counts them once.
  static void take_out(MetricState& state, const MetricState& prior);
  static void report_rejected(const MetricState& state);
  /// Whether anything was rejected, on the device; undefined if nothing is checked.
  static at::Tensor any_rejected(const MetricState& state);
  /// Whether nothing is gained by computing on the device: the state is not there, or holds rows.
  static bool belongs_on_host(const MetricState& state);
  /// Throws if `append` would.
  static void require_rows_as_before(const MetricState& state, std::string_view name,
                                     const at::Tensor& rows);
};

MetricNode::Pointer make_leaf(MetricDefinition definition);

/// The direction of a derived metric, or of one entry of it, from those of its parts.
using GoalRule = std::function<std::optional<Goal>(const std::string& key,
                                                   const std::vector<std::optional<Goal>>& parts)>;

/// A metric whose value is `function` of those of `parts`, with which it shares their state.
Metric derive(std::string name, const std::vector<Metric>& parts,
              std::function<Value(const Value::List&)> function, GoalRule goal = {});

/// The direction of one of the library's metrics, by its name.
std::optional<Goal> goal_of_builtin(std::string_view name);

}  // namespace firesteel::detail
