#include "firesteel/metrics/classification/fairness.h"

#include <set>

#include "firesteel/metrics/accuracy.h"
#include "firesteel/metrics/classification/precision_recall.h"
#include "firesteel/metrics/common.h"
#include "firesteel/metrics/node.h"

namespace firesteel {
namespace {

enum class GroupResult : uint8_t { each, gap };

class SubgroupNode final : public detail::MetricNode {
 public:
  SubgroupNode(const char* name, const Metric& base, std::vector<int64_t> groups,
               GroupResult result)
      : MetricNode(name), groups_(std::move(groups)), result_(result) {
    const size_t distinct = std::set(groups_.begin(), groups_.end()).size();
    const size_t least = std::max<size_t>(groups_.size(), result == GroupResult::gap ? 2 : 1);
    if (distinct < least)
      detail::fail(name, "expected ", least, " distinct groups, got ", distinct);
    for (size_t i = 0; i < distinct; ++i)
      children_.push_back(detail::MetricAccess::node(base)->clone());
  }

 private:
  void on_update(const MetricInput& input, detail::Ticket ticket) override {
    const at::Tensor& rows = detail::require_prediction(input);
    if (!input.groups.defined())
      detail::expected("an output with groups; add them in with_transform");
    if (rows.dim() == 0 || input.groups.sizes() != rows.sizes().slice(0, 1)) {
      detail::expected("one group for each sample of ", rows.sizes(), ", got ",
                       input.groups.sizes());
    }
    const at::Tensor groups = input.groups.to(rows.device());
    for (size_t i = 0; i < groups_.size(); ++i) {
      const at::Tensor members = groups == groups_[i];
      if (children_[i]->takes_mask()) {
        children_[i]->update(masked(input, members), ticket);
      } else if (const at::Tensor picked = members.cpu().nonzero().squeeze(1); picked.numel() > 0) {
        children_[i]->update(selected(input, picked), ticket);
      }
    }
  }

  static MetricInput masked(MetricInput input, at::Tensor members) {
    if (input.mask.defined()) {
      if (input.mask.dim() > 0 && input.mask.size(0) != members.size(0)) {
        detail::expected("a mask for ", members.size(0), " samples, got ", input.mask.sizes());
      }
      while (members.dim() < input.mask.dim()) members = members.unsqueeze(-1);
      members = members.logical_and(input.mask.to(members.device()));
    }
    input.mask = std::move(members);
    return input;
  }

  static MetricInput selected(const MetricInput& input, const at::Tensor& picked) {
    const auto pick = [&](const at::Tensor& rows) -> at::Tensor {
      if (!rows.defined() || rows.dim() == 0) return {};
      return rows.index_select(0, picked.to(rows.device()));
    };
    return {pick(input.y_pred), pick(input.y), pick(input.mask), pick(input.groups),
            pick(input.value)};
  }

  Value on_compute(detail::Place /*place*/) const override {
    Dict values;
    for (size_t i = 0; i < groups_.size(); ++i) {
      try {
        Value value = children_[i]->compute(detail::Place::host);
        values[std::to_string(groups_[i])] = std::move(value);
      } catch (const NotComputableError&) {
        continue;
      }
    }
    if (values.empty()) detail::too_few_samples();
    if (result_ == GroupResult::each) return values;
    if (values.size() < 2)
      throw detail::UnnamedEmptyError("expected samples of at least 2 groups, got 1");
    std::vector<at::Tensor> tensors;
    for (const auto& entry : values) tensors.push_back(detail::real_tensor(entry.second));
    const at::Tensor all = at::stack(tensors);
    return (all.amax(0) - all.amin(0)).max();
  }

  Pointer copy() const override { return std::make_shared<SubgroupNode>(*this); }

  std::vector<int64_t> groups_;
  GroupResult result_;
};

}  // namespace

SubgroupMetric::SubgroupMetric(const Metric& base, std::vector<int64_t> groups)
    : Metric(std::make_shared<SubgroupNode>("SubgroupMetric", base, std::move(groups),
                                            GroupResult::each)) {}

SubgroupDifference::SubgroupDifference(const Metric& base, std::vector<int64_t> groups)
    : Metric(std::make_shared<SubgroupNode>("SubgroupDifference", base, std::move(groups),
                                            GroupResult::gap)) {}

SubgroupAccuracyDifference::SubgroupAccuracyDifference(std::vector<int64_t> groups,
                                                       const ClassificationOptions& options)
    : Metric(std::make_shared<SubgroupNode>("SubgroupAccuracyDifference", Accuracy(options),
                                            std::move(groups), GroupResult::gap)) {}

DemographicParityDifference::DemographicParityDifference(std::vector<int64_t> groups,
                                                         const ClassificationOptions& options)
    : Metric(std::make_shared<SubgroupNode>("DemographicParityDifference", SelectionRate(options),
                                            std::move(groups), GroupResult::gap)) {}

}  // namespace firesteel
