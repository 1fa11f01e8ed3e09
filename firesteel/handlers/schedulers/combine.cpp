#include "firesteel/handlers/schedulers/combine.h"

#include <cmath>

#include "firesteel/handlers/schedulers/schedule.h"

namespace firesteel {
namespace {

using detail::Schedule;
using detail::Setting;

Schedule::Parts parts_of(std::string_view where, const std::vector<ParamScheduler>& schedulers) {
  if (schedulers.empty()) detail::fail(where, "expected at least one scheduler, got none");
  Schedule::Parts parts;
  for (const ParamScheduler& scheduler : schedulers) parts.push_back(scheduler.schedule());
  return parts;
}

class InTurn final : public Schedule {
 public:
  InTurn(Parts parts, std::vector<int64_t> durations)
      : Schedule(std::move(parts)), durations_(std::move(durations)) {
    if (durations_.size() + 1 != parts_.size()) {
      detail::fail("ConcatScheduler", "expected a duration for each of the ", parts_.size(),
                   " schedulers but the last, got ", durations_.size());
    }
    for (const int64_t duration : durations_) {
      detail::require_at_least("ConcatScheduler", "a duration", duration, 1);
    }
  }

  std::vector<Setting> at(int64_t index) override {
    size_t part = 0;
    while (part < durations_.size() && index >= durations_[part]) index -= durations_[part++];
    return parts_[part]->at(index);
  }

 private:
  std::vector<int64_t> durations_;
};

class SideBySide final : public Schedule {
 public:
  explicit SideBySide(Parts parts) : Schedule(std::move(parts)) {}

  std::vector<Setting> at(int64_t index) override {
    std::vector<Setting> settings;
    for (const auto& part : parts_) {
      for (const Setting& setting : part->at(index)) settings.push_back(setting);
    }
    return settings;
  }
};

class WarmedUp final : public Schedule {
 public:
  WarmedUp(const std::shared_ptr<Schedule>& rest, const WarmupOptions& options)
      : Schedule(Parts{rest}), options_(options) {
    detail::require_at_least("create_lr_scheduler_with_warmup", "a warmup_duration",
                             options.warmup_duration, 2);
    const double first = rest->at(0).front().value;
    overlap_ = options.warmup_end_value.value_or(first) == first ? 1 : 0;
  }

  std::vector<Setting> at(int64_t index) override {
    const int64_t duration = options_.warmup_duration;
    if (index >= duration) return parts_[0]->at(index - duration + overlap_);
    std::vector<Setting> settings = parts_[0]->at(0);
    for (auto& [slot, value] : settings) {
      if (slot->name != settings.front().slot->name) continue;
      value = std::lerp(options_.warmup_start_value, options_.warmup_end_value.value_or(value),
                        static_cast<double>(index) / static_cast<double>(duration - 1));
    }
    return settings;
  }

 private:
  WarmupOptions options_;
  int64_t overlap_;
};

}  // namespace

ConcatScheduler::ConcatScheduler(const std::vector<ParamScheduler>& schedulers,
                                 std::vector<int64_t> durations)
    : ParamScheduler(
          "ConcatScheduler",
          std::make_shared<InTurn>(parts_of("ConcatScheduler", schedulers), std::move(durations))) {
}

ParamGroupScheduler::ParamGroupScheduler(const std::vector<ParamScheduler>& schedulers)
    : ParamScheduler("ParamGroupScheduler",
                     std::make_shared<SideBySide>(parts_of("ParamGroupScheduler", schedulers))) {}

ParamScheduler create_lr_scheduler_with_warmup(const ParamScheduler& scheduler,
                                               const WarmupOptions& options) {
  return {"WarmupScheduler", std::make_shared<WarmedUp>(scheduler.schedule(), options)};
}

}  // namespace firesteel
