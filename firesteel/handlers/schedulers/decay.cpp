#include "firesteel/handlers/schedulers/decay.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "firesteel/handlers/schedulers/schedule.h"

namespace firesteel {
namespace {

using detail::Formula;
using detail::require_at_least;

constexpr auto kIndex = &Milestones::value_type::first;

double ratio(int64_t part, int64_t whole) {
  return part >= whole ? 1 : static_cast<double>(part) / static_cast<double>(whole);
}

Formula formula_for(const char* name, const WarmupCosineOptions& options) {
  require_at_least(name, "warmup_steps", options.warmup_steps, 0);
  require_at_least(name, "total_steps", options.total_steps,
                   std::max<int64_t>(options.warmup_steps, 1));
  return [options](int64_t index, double initial) {
    const double peak = options.peak_value.value_or(initial);
    const int64_t warmup = options.warmup_steps;
    if (index < warmup) return peak * ratio(index + 1, warmup + 1);
    const double angle = std::numbers::pi * ratio(index - warmup, options.total_steps - warmup);
    return std::lerp(peak, options.end_value, (1 - std::cos(angle)) / 2);
  };
}

Formula formula_for(const char* name, Milestones milestones) {
  if (milestones.empty()) detail::fail(name, "expected at least one milestone, got none");
  if (const auto late = std::ranges::is_sorted_until(milestones, {}, kIndex);
      late != milestones.end()) {
    detail::fail(name, "expected milestones in order, got ", late->first, " after ",
                 late[-1].first);
  }
  return [milestones = std::move(milestones)](int64_t index, double /*initial*/) {
    const auto next = std::ranges::upper_bound(milestones, index, {}, kIndex);
    if (next == milestones.begin()) return next->second;
    const auto [from, value] = next[-1];
    if (next == milestones.end()) return value;
    return std::lerp(value, next->second, ratio(index - from, next->first - from));
  };
}

Formula formula_for(const char* name, const StepScheduleOptions& options) {
  require_at_least(name, "a step_size", options.step_size, 1);
  require_at_least(name, "a gamma", options.gamma, 0);
  return [options](int64_t index, double initial) {
    const int64_t drops = index / options.step_size;
    return options.initial_value.value_or(initial) * std::pow(options.gamma, drops);
  };
}

Formula formula_for(const char* name, const MultiStepScheduleOptions& options) {
  require_at_least(name, "a gamma", options.gamma, 0);
  return [options](int64_t index, double initial) {
    const auto drops = std::ranges::count_if(options.milestones,
                                             [&](int64_t milestone) { return milestone <= index; });
    return options.initial_value.value_or(initial) * std::pow(options.gamma, drops);
  };
}

Formula formula_for(const char* name, const ExponentialOptions& options) {
  return formula_for(name, StepScheduleOptions{1, options.gamma, options.initial_value});
}

Formula formula_for(const char* name, const PolynomialOptions& options) {
  require_at_least(name, "total_steps", options.total_steps, 1);
  require_at_least(name, "a power", options.power, 0);
  return [options](int64_t index, double initial) {
    return std::lerp(options.end_value, options.initial_value.value_or(initial),
                     std::pow(1 - ratio(index, options.total_steps), options.power));
  };
}

template <class Options>
ParamScheduler decaying(const char* name, const ScheduledParam& param, Options&& options) {
  return {name, detail::schedule_of(param, formula_for(name, std::forward<Options>(options)))};
}

}  // namespace

WarmupCosineScheduler::WarmupCosineScheduler(const ScheduledParam& param,
                                             const WarmupCosineOptions& options)
    : ParamScheduler(decaying("WarmupCosineScheduler", param, options)) {}

PiecewiseLinear::PiecewiseLinear(const ScheduledParam& param, Milestones milestones_values)
    : ParamScheduler(decaying("PiecewiseLinear", param, std::move(milestones_values))) {}

StepScheduler::StepScheduler(const ScheduledParam& param, const StepScheduleOptions& options)
    : ParamScheduler(decaying("StepScheduler", param, options)) {}

MultiStepScheduler::MultiStepScheduler(const ScheduledParam& param,
                                       const MultiStepScheduleOptions& options)
    : ParamScheduler(decaying("MultiStepScheduler", param, options)) {}

ExponentialScheduler::ExponentialScheduler(const ScheduledParam& param,
                                           const ExponentialOptions& options)
    : ParamScheduler(decaying("ExponentialScheduler", param, options)) {}

PolynomialScheduler::PolynomialScheduler(const ScheduledParam& param,
                                         const PolynomialOptions& options)
    : ParamScheduler(decaying("PolynomialScheduler", param, options)) {}

}  // namespace firesteel
