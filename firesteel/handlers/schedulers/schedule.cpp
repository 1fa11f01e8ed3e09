#include "firesteel/handlers/schedulers/schedule.h"

#include <algorithm>
#include <cmath>

#include "firesteel/core/error.h"

namespace firesteel::detail {
namespace {

class FormulaSchedule final : public Schedule {
 public:
  FormulaSchedule(const ScheduledParam& param, Formula formula)
      : Schedule(param), formula_(std::move(formula)) {}

  std::vector<Setting> at(int64_t index) override {
    std::vector<Setting> settings(slots_.size());
    for (size_t i = 0; i < slots_.size(); ++i) {
      settings[i] = {&slots_[i], formula_(index, initial_[i])};
    }
    return settings;
  }

 private:
  Formula formula_;
};

}  // namespace

Schedule::Schedule(ScheduledParam param) : param_(std::move(param)) { adopt_new_groups(); }

bool Schedule::adopt_new_groups() {
  bool any = false;
  for (const auto& part : parts_) any |= part->adopt_new_groups();
  if (!param_ || param_->count_slots() <= slots_.size()) return any;
  const std::vector<ParamSlot> now = param_->slots();
  slots_.insert(slots_.end(), now.begin() + std::ssize(slots_), now.end());
  while (initial_.size() < slots_.size()) initial_.push_back(slots_[initial_.size()].get());
  return true;
}

void Schedule::for_each_slot(const std::function<void(const ParamSlot&, double&)>& visit) {
  for (size_t i = 0; i < slots_.size(); ++i) visit(slots_[i], initial_[i]);
  for (const auto& part : parts_) part->for_each_slot(visit);
}

std::vector<const torch::optim::Optimizer*> Schedule::optimizers() const {
  std::vector<const torch::optim::Optimizer*> all;
  if (param_ && param_->optimizer() != nullptr) all.push_back(param_->optimizer());
  for (const auto& part : parts_) std::ranges::copy(part->optimizers(), std::back_inserter(all));
  return all;
}

Dict Schedule::state_dict() const {
  Value::List parts;
  for (const auto& part : parts_) parts.emplace_back(part->state_dict());
  return {{"initial", initial_}, {"parts", parts}};
}

void Schedule::load_state_dict(const Dict& state) {
  auto initial = state.get<std::vector<double>>("initial");
  const Value::List& parts = state.get<Value::List>("parts");
  if (initial.empty() != initial_.empty() || parts.size() != parts_.size()) {
    fail("ParamScheduler::load_state_dict", "expected the state of a schedule of ", initial_.size(),
         " parameter groups and ", parts_.size(), " parts, got ", initial.size(), " and ",
         parts.size());
  }
  for (size_t i = 0; i < parts.size(); ++i) parts_[i]->load_state_dict(parts[i].as<Dict>());
  // Groups that the saved run added after this state, or that this program has in addition, keep
  // their own.
  if (initial.size() < initial_.size())
    initial.insert(initial.end(), initial_.begin() + std::ssize(initial), initial_.end());
  initial_ = std::move(initial);
}

std::shared_ptr<Schedule> schedule_of(const ScheduledParam& param, Formula formula) {
  return std::make_shared<FormulaSchedule>(param, std::move(formula));
}

void require_at_least(std::string_view where, std::string_view name, double value, double least) {
  if (!std::isfinite(value) || value < least) {
    fail(where, "expected ", name, " of at least ", least, ", got ", value);
  }
}

}  // namespace firesteel::detail
