#pragma once

// Schedulers of a number of your own, which they keep in `state.metrics[param_name]`. Any other
// scheduler does the same when it is given `ScheduledParam::in_state(param_name)`.

#include "firesteel/handlers/schedulers/decay.h"

namespace firesteel {

class LambdaStateScheduler : public ParamScheduler {
 public:
  LambdaStateScheduler(std::string param_name, std::function<double(int64_t index)> value)
      : ParamScheduler(ScheduledParam::in_state(std::move(param_name)), std::move(value)) {}
};

namespace detail {

template <class Scheduler, class Options>
class InState : public Scheduler {
 public:
  InState(std::string param_name, const Options& options)
      : Scheduler(ScheduledParam::in_state(std::move(param_name)), options) {}
};

}  // namespace detail

using PiecewiseLinearStateScheduler = detail::InState<PiecewiseLinear, Milestones>;
using ExpStateScheduler = detail::InState<ExponentialScheduler, ExponentialOptions>;
using StepStateScheduler = detail::InState<StepScheduler, StepScheduleOptions>;
using MultiStepStateScheduler = detail::InState<MultiStepScheduler, MultiStepScheduleOptions>;

}  // namespace firesteel
