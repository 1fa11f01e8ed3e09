#include "firesteel/train/weight_check.h"

#include <ATen/ATen.h>

#include <map>
#include <optional>

#include "firesteel/core/step_boundary.h"
#include "firesteel/engine/access.h"
#include "firesteel/engine/trial.h"
#include "firesteel/train/training_steps.h"

namespace firesteel::detail {
namespace {

constexpr const char* kWeightCheck = "the check of the weights";

class WeightCheck {
 public:
  WeightCheck(ModelView model, OptimizerRef optimizer)
      : model_(std::move(model)), optimizer_(std::move(optimizer)) {}

  void begin(const EngineBase& engine) {
    if (TrialScope::active()) return;
    if (!allowed_) allowed_ = count_bad_values();
    checked_at_ = engine.state().iteration;
  }

  void check(const EngineBase& engine) {
    const int64_t now = engine.state().iteration;
    if (TrialScope::active() || now == checked_at_ || part_of<NanReport>(engine)->is_made) return;
    const int64_t since = std::exchange(checked_at_, now) + 1;
    for (const auto& [tensor, bad] : count_bad_values()) {
      if (allowed_ && allowed_->contains(tensor) && bad.count <= allowed_->at(tensor).count)
        continue;
      fail("create_supervised_trainer", bad.name, " became NaN or infinite between iterations ",
           since, " and ", now,
           "; check the data for NaN, lower the learning rate, or clip the gradients");
    }
  }

 private:
  struct Bad {
    std::string name;
    int64_t count;
  };
  struct Checked {
    at::Tensor tensor;
    bool is_buffer;
  };

  // A sum is finite only if all its terms are, so healthy weights cost one pass and one read.
  std::map<const void*, Bad> count_bad_values() const {
    const at::NoGradGuard no_grad;
    const ActivityScope by_design(ActivityScope::other);
    std::vector<Checked> all;
    for (const at::Tensor& parameter : parameters_of(*optimizer_))
      all.push_back({parameter, false});
    for (const at::Tensor& buffer : model_.buffers()) all.push_back({buffer, true});
    std::erase_if(all, [](const Checked& one) {
      return !one.tensor.defined() || one.tensor.layout() != at::kStrided ||
             !(one.tensor.is_floating_point() || one.tensor.is_complex());
    });
    if (all.empty()) return {};
    std::vector<at::Tensor> sums;
    for (const Checked& one : all) {
      const at::Tensor reals = one.tensor.is_complex() ? at::view_as_real(one.tensor) : one.tensor;
      sums.push_back(reals.sum().to(all[0].tensor.device(), at::kFloat));
    }
    const at::Tensor finite = at::stack(sums).cpu().isfinite();

    std::map<const void*, Bad> found;
    for (size_t i = 0; i < all.size(); ++i) {
      if (finite.const_data_ptr<bool>()[i]) continue;
      const at::Tensor host = all[i].tensor.cpu();
      const auto count = (all[i].is_buffer ? host.isnan() : ~host.isfinite()).sum().item<int64_t>();
      if (count > 0) found[all[i].tensor.unsafeGetTensorImpl()] = {name_of(all[i]), count};
    }
    return found;
  }

  std::string name_of(const Checked& one) const {
    for (const auto& item : model_.named_parameters()) {
      if (item.value().is_same(one.tensor)) return concat("the parameter '", item.key(), "'");
    }
    return concat(one.is_buffer ? "a buffer" : "a parameter", " of shape ", one.tensor.sizes());
  }

  ModelView model_;
  OptimizerRef optimizer_;
  std::optional<std::map<const void*, Bad>> allowed_;
  int64_t checked_at_ = 0;
};

}  // namespace

void check_weights_each_epoch(EngineBase& engine, const ModelView& model,
                              const OptimizerRef& optimizer) {
  const auto weights = std::make_shared<WeightCheck>(model, optimizer);
  const auto begin = [weights](EngineBase& self) { weights->begin(self); };
  const auto check = [weights](EngineBase& self) { weights->check(self); };
  if (engine.is_running()) begin(engine);
  engine.on(events::started,
            [begin](EngineBase& self) {
              part_of<NanReport>(self)->is_made = false;
              self.defer(begin, kWeightCheck);
            },
            {kWeightCheck});
  engine.on(events::epoch_completed | events::completed,
            [check](EngineBase& self) { self.defer(check, kWeightCheck); },
            {kWeightCheck, Order::last});
}

}  // namespace firesteel::detail
