#pragma once

#include <torch/torch.h>

#include <map>

#include "firesteel/firesteel.h"
#include "tests/support/support.h"

namespace firesteel::testing {

constexpr int64_t kScheduleSteps = 30;

using Optimizer = torch::optim::Optimizer;
using ScheduleMaker = std::function<ParamScheduler(Optimizer&)>;

/// Each scheduler by its key in the table of oracles. The optimizer's rate is 0.5.
inline std::map<std::string, ScheduleMaker> schedule_catalog() {
  const CycleOptions cycle{.start_value = 1, .end_value = 0.2, .cycle_size = 6};
  const CycleOptions growing{1, 0.2, 5, 1.5, 0.9, 0.5};
  const CycleOptions warming{1, 0.2, 4, 2, 0.9, 0.5, 3, true};
  const auto one_cycle = [](const OneCycleOptions& options) {
    return [=](Optimizer& o) { return OneCycleScheduler(o, options); };
  };
  return {
      {"triangle", [=](auto& o) { return LinearCyclicalScheduler(o, cycle); }},
      {"growing triangle", [=](auto& o) { return LinearCyclicalScheduler(o, growing); }},
      {"warming saw", [=](auto& o) { return LinearCyclicalScheduler(o, warming); }},
      {"cosine", [=](auto& o) { return CosineAnnealingScheduler(o, cycle); }},
      {"growing cosine", [=](auto& o) { return CosineAnnealingScheduler(o, growing); }},
      {"warming cosine", [=](auto& o) { return CosineAnnealingScheduler(o, warming); }},
      {"piecewise",
       [](auto& o) { return PiecewiseLinear(o, {{3, 0.1}, {9, 1}, {9, 0.5}, {20, 0}}); }},
      {"concat",
       [=](auto& o) {
         return ConcatScheduler(
             {LinearCyclicalScheduler(o, cycle), CosineAnnealingScheduler(o, growing)}, {8});
       }},
      {"group",
       [=](auto& o) {
         return ParamGroupScheduler({CosineAnnealingScheduler(o, cycle),
                                     LinearCyclicalScheduler({o, Param::weight_decay}, growing)});
       }},
      {"warm-up",
       [=](auto& o) {
         return create_lr_scheduler_with_warmup(CosineAnnealingScheduler(o, cycle), {0.1, 5});
       }},
      {"warm-up to a value",
       [=](auto& o) {
         return create_lr_scheduler_with_warmup(CosineAnnealingScheduler(o, cycle), {0.1, 5, 0.7});
       }},
      {"warm-up and cosine",
       [](auto& o) { return WarmupCosineScheduler(o, {kScheduleSteps, 4, {}, 0.01}); }},
      {"step", [](auto& o) { return StepScheduler(o, {7, 0.5}); }},
      {"multi-step", [](auto& o) { return MultiStepScheduler(o, {{9, 3, 9}, 0.5}); }},
      {"exponential", [](auto& o) { return ExponentialScheduler(o, {0.9}); }},
      {"polynomial", [](auto& o) { return PolynomialScheduler(o, {20, 2}); }},
      {"one cycle", one_cycle({.total_steps = kScheduleSteps, .max_lr = 2})},
      {"one cycle in three lines", one_cycle({.total_steps = kScheduleSteps,
                                              .pct_start = 0.25,
                                              .anneal = Anneal::linear,
                                              .three_phase = true})},
      {"libtorch", [](auto& o) { return LRScheduler(o, torch::optim::StepLR(o, 7, 0.5)); }},
      {"lambda state",
       [](auto& /*o*/) {
         return LambdaStateScheduler("x", [](int64_t i) { return 1.0 * i * i; });
       }},
      {"piecewise state",
       [](auto& /*o*/) { return PiecewiseLinearStateScheduler("x", {{2, 1}, {12, 3}}); }},
      {"exponential state", [](auto& /*o*/) { return ExpStateScheduler("x", {0.9, 2}); }},
      {"step state", [](auto& /*o*/) { return StepStateScheduler("x", {4, 0.9, 2}); }},
      {"multi-step state",
       [](auto& /*o*/) { return MultiStepStateScheduler("x", {{3, 11}, 0.9, 2}); }},
  };
}

/// Steps a weight from 0 with a gradient of -1, so that it becomes the rate that the device used.
struct ScheduledRun {
  at::Tensor weight = at::zeros({1}, device()).requires_grad_();
  torch::optim::SGD optimizer{{weight}, 0.5};
  /// For each step: the rate, the momentum, the weight decay and the state's "x".
  std::vector<std::array<double, 4>> rows;
  Engine<> engine{[this](Engine<>& self, Nothing& /*batch*/) {
    const auto& options = static_cast<SGDOptions&>(optimizer.param_groups()[0].options());
    const Value* x = self.state().metrics.find("x");
    weight.detach().zero_();
    weight.mutable_grad() = at::full_like(weight, -1);
    optimizer.state().clear();
    optimizer.step();
    rows.push_back(
        {0, options.momentum(), options.weight_decay(), x != nullptr ? x->as<double>() : 0});
    self.fire(events::optimizer_stepped);
    self.defer([this](EngineBase& /*self*/) { rows.back()[0] = weight.item<double>(); });
  }};
  ParamScheduler scheduler;

  explicit ScheduledRun(const ScheduleMaker& make) : scheduler(make(optimizer)) {
    scheduler.attach(engine);
  }

  void run_to(int64_t steps) { engine.run({.max_iters = steps, .epoch_length = 7}); }
};

}  // namespace firesteel::testing
