#include "firesteel/metrics/running_average.h"

#include <cmath>
#include <limits>

#include "firesteel/metrics/common.h"
#include "firesteel/metrics/node.h"

namespace firesteel {
namespace {

// "average" is NaN until the first finite value. "shown" is what compute returns.
class RunningNode final : public detail::MetricNode {
 public:
  RunningNode(std::vector<Pointer> source, double alpha)
      : MetricNode("RunningAverage", std::move(source)), alpha_(alpha) {
    if (!(alpha > 0 && alpha <= 1)) detail::fail(name_, "expected alpha in (0, 1], got ", alpha);
  }

  MetricUsage default_usage() const override { return MetricUsage::running_batch_wise(); }
  bool takes_mask() const override { return !children_.empty() && children_[0]->takes_mask(); }

  std::optional<Goal> goal(const std::string& key, bool of_loss) const override {
    return children_.empty() && of_loss ? Goal::minimize : MetricNode::goal(key, of_loss);
  }

  void gather(const MetricInput& input, detail::Ticket ticket) override {
    if (!children_.empty()) children_[0]->update(input, ticket);
    gathered_ = ticket;
  }

  void pool_gathered(detail::Ticket ticket) override {
    if (children_.empty()) return;
    children_[0]->load_state_dict(children_[0]->across_ranks(name_)->state_dict());
    gathered_ = ticket;
  }

 private:
  static constexpr double kUnset = std::numeric_limits<double>::quiet_NaN();

  void on_reset() override { gathered_ = {}; }

  void on_update(const MetricInput& input, detail::Ticket ticket) override {
    if (children_.empty()) return fold(detail::require_value(input));
    // After a resume at the end of an epoch, the source is whole and there is no output.
    const bool whole = ticket == gathered_ || (ticket.owner != nullptr && !input.y_pred.defined() &&
                                               !input.value.defined() && restored_);
    if (!whole) children_[0]->update(input, ticket);
    restored_ = false;
    try {
      fold(detail::real_tensor(
          children_[0]->compute(whole ? detail::Place::host : detail::Place::device)));
    } catch (const NotComputableError&) {
      state_.set("shown", detail::host_scalar(kUnset));
      state_.add("non_finite", 1);
    }
    children_[0]->reset();
  }

  void on_load() override { restored_ = true; }

  void fold(const at::Tensor& value) {
    const at::Tensor before = state_.contains("average") ? state_.at("average") : at::Tensor();
    if (before.defined() && before.sizes() != value.sizes()) {
      detail::expected("values of shape ", before.sizes(), " as before, got ", value.sizes());
    }
    if (value.is_cpu() && value.dim() == 0) {
      return fold_number(before.defined() ? before.item<double>() : kUnset, value.item<double>());
    }
    const at::Tensor now = value.to(at::kDouble);
    // The start is uploaded, so that the first step records the same graph as the later ones.
    const at::Tensor old =
        (before.defined() ? before : at::full(now.sizes(), kUnset, at::kDouble)).to(now.device());
    const at::Tensor finite = now.isfinite();
    const at::Tensor shown =
        at::where(finite.logical_and(~old.isnan()), old * alpha_ + now * (1 - alpha_), now);
    state_.set("average", at::where(finite, shown, old));
    state_.set("shown", shown);
    state_.add("non_finite", (~finite).sum());
  }

  void fold_number(double old, double now) {
    const bool finite = std::isfinite(now);
    const at::Tensor shown =
        detail::host_scalar(finite && !std::isnan(old) ? old * alpha_ + now * (1 - alpha_) : now);
    state_.set("average", finite ? shown : detail::host_scalar(old));
    state_.set("shown", shown);
    state_.add("non_finite", finite ? 0 : 1);
  }

  Value on_compute(detail::Place place) const override {
    if (!state_.contains("shown")) detail::too_few_samples();
    const at::Tensor shown = state_.at("shown");
    if (shown.is_cpu()) return shown.dim() == 0 ? shown : shown.clone();
    return place == detail::Place::host ? shown.cpu() : shown;
  }

  Pointer copy() const override { return std::make_shared<RunningNode>(*this); }

  double alpha_;
  detail::Ticket gathered_;
  bool restored_ = false;
};

}  // namespace

RunningAverage::RunningAverage(const RunningAverageOptions& options)
    : Metric(std::make_shared<RunningNode>(std::vector<RunningNode::Pointer>{}, options.alpha)) {}

RunningAverage::RunningAverage(const Metric& source, const RunningAverageOptions& options)
    : Metric(std::make_shared<RunningNode>(std::vector{detail::MetricAccess::node(source)->clone()},
                                           options.alpha)) {}

int64_t RunningAverage::non_finite_count() const {
  const MetricState& state = detail::MetricAccess::node(*this)->state();
  return state.contains("non_finite") ? state.at("non_finite").item<int64_t>() : 0;
}

}  // namespace firesteel
