#include "firesteel/handlers/schedulers/schedule.h"

#include <cmath>

#include "firesteel/core/error.h"

namespace firesteel::detail {
namespace {

class FormulaSchedule final : public Schedule {
 public:
  FormulaSchedule(std::vector<ParamSlot> slots, Formula formula)
      : Schedule(std::move(slots)), formula_(std::move(formula)) {}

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

Schedule::Schedule(std::vector<ParamSlot> slots, Parts parts)
    : slots_(std::move(slots)), parts_(std::move(parts)) {
  for (const ParamSlot& slot : slots_) initial_.push_back(slot.get());
}

Dict Schedule::state_dict() const {
  Value::List parts;
  for (const auto& part : parts_) parts.emplace_back(part->state_dict());
  return {{"initial", initial_}, {"parts", parts}};
}

void Schedule::load_state_dict(const Dict& state) {
  auto initial = state.get<std::vector<double>>("initial");
  const Value::List& parts = state.get<Value::List>("parts");
  if (initial.size() != initial_.size() || parts.size() != parts_.size()) {
    fail("ParamScheduler::load_state_dict", "expected the state of a schedule of ", initial_.size(),
         " parameter groups and ", parts_.size(), " parts, got ", initial.size(), " and ",
         parts.size());
  }
  for (size_t i = 0; i < parts.size(); ++i) parts_[i]->load_state_dict(parts[i].as<Dict>());
  initial_ = std::move(initial);
}

std::shared_ptr<Schedule> schedule_of(std::vector<ParamSlot> slots, Formula formula) {
  return std::make_shared<FormulaSchedule>(std::move(slots), std::move(formula));
}

void require_at_least(std::string_view where, std::string_view name, double value, double least) {
  if (!std::isfinite(value) || value < least) {
    fail(where, "expected ", name, " of at least ", least, ", got ", value);
  }
}

}  // namespace firesteel::detail
