#include "firesteel/handlers/schedulers/libtorch.h"

#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <ranges>

#include "firesteel/handlers/schedulers/schedule.h"

namespace firesteel {
namespace {

// LibTorch offers no way to rewind a scheduler but this protected member.
struct StepCount : torch::optim::LRScheduler {
  static unsigned& of(torch::optim::LRScheduler& scheduler) {
    return scheduler.*&StepCount::step_count_;
  }
};

// LibTorch's schedulers derive each rate from the optimizer's last one, so the rates are found in
// turn, by lending the optimizer the last that is known.
class Replayed final : public detail::Schedule {
 public:
  Replayed(const ScheduledParam& rates, std::shared_ptr<torch::optim::LRScheduler> scheduler)
      : Schedule(rates), scheduler_(std::move(scheduler)) {
    if (!scheduler_) detail::fail("LRScheduler", "expected a scheduler, got a null pointer");
    if (slots_.front().name != "lr" || !slots_.front().set) {
      detail::fail("LRScheduler", "expected an optimizer's learning rates, got its ",
                   slots_.front().name);
    }
    if (StepCount::of(*scheduler_) != 0) {
      detail::fail("LRScheduler", "expected a new scheduler, got one that has taken ",
                   StepCount::of(*scheduler_), " steps");
    }
  }

  std::vector<detail::Setting> at(int64_t index) override {
    const size_t groups = slots_.size();
    if (!std::ranges::equal(initial_ | std::views::take(groups), began_)) {
      known_ = began_ = {initial_.begin(), initial_.begin() + std::ssize(slots_)};
      StepCount::of(*scheduler_) = 0;
    }
    while (known_.size() < (index + 1) * groups) step();
    std::vector<detail::Setting> settings(groups);
    for (size_t i = 0; i < groups; ++i) settings[i] = {&slots_[i], known_[index * groups + i]};
    return settings;
  }

 private:
  void step() {
    std::vector<double> current;
    current.reserve(slots_.size());
    for (const detail::ParamSlot& slot : slots_) current.push_back(slot.get());
    const auto set = [this](const double* rates) {
      for (const detail::ParamSlot& slot : slots_) slot.set(*rates++);
    };
    const auto give_back = c10::make_scope_exit([&] { set(current.data()); });
    set(&known_[known_.size() - slots_.size()]);
    scheduler_->step();
    for (const detail::ParamSlot& slot : slots_) known_.push_back(slot.get());
  }

  std::shared_ptr<torch::optim::LRScheduler> scheduler_;
  std::vector<double> began_;  // The rates that `known_` follows from.
  std::vector<double> known_;  // For each event so far, the rate of each group.
};

}  // namespace

LRScheduler::LRScheduler(const ScheduledParam& optimizer,
                         std::shared_ptr<torch::optim::LRScheduler> scheduler)
    : ParamScheduler("LRScheduler", std::make_shared<Replayed>(optimizer, std::move(scheduler))) {}

}  // namespace firesteel
