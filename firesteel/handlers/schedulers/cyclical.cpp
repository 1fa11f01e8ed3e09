#include "firesteel/handlers/schedulers/cyclical.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "firesteel/handlers/schedulers/combine.h"
#include "firesteel/handlers/schedulers/schedule.h"

namespace firesteel {
namespace {

using detail::require_at_least;

double linear_share(double progress) { return progress; }
double triangle_share(double progress) { return 1 - 2 * std::abs(progress - 0.5); }
double cosine_share(double progress) { return (1 - std::cos(std::numbers::pi * progress)) / 2; }

double cycle_value(const CycleOptions& options, double (*share)(double), int64_t index) {
  auto size = static_cast<double>(options.cycle_size);
  auto warmup = static_cast<double>(options.warmup_duration);
  auto place = static_cast<double>(index);
  double cycles = 0;
  while (place >= size + warmup) {
    const double next_size = std::max(1.0, std::floor(size * options.cycle_mult));
    const double next_warmup = std::floor(warmup * options.cycle_mult);
    const bool steady = next_size == size && next_warmup == warmup;
    const double passed = steady ? std::floor(place / (size + warmup)) : 1;
    place -= passed * (size + warmup);
    cycles += passed;
    size = next_size;
    warmup = next_warmup;
  }
  const double start = options.start_value * std::pow(options.start_value_mult, cycles);
  const double end = options.end_value * std::pow(options.end_value_mult, cycles);
  if (place < size) return std::lerp(start, end, share(place / size));
  return std::lerp(end, start * options.start_value_mult, (place - size) / warmup);
}

ParamScheduler cyclical(const char* name, const ScheduledParam& param, const CycleOptions& options,
                        double (*share)(double)) {
  require_at_least(name, "a cycle_size", options.cycle_size, 2);
  require_at_least(name, "a cycle_mult", options.cycle_mult, 0);
  require_at_least(name, "a warmup_duration", options.warmup_duration, 0);
  if (share == triangle_share && options.warmup_duration > 0) {
    detail::fail(name, "a triangle climbs back by itself; with a warmup_duration, set .monotonic");
  }
  return {name, detail::schedule_of(param, [=](int64_t index, double /*initial*/) {
            return cycle_value(options, share, index);
          })};
}

double one_cycle_value(const OneCycleOptions& options, int64_t index, double first, double peak,
                       double last) {
  const auto final_step = static_cast<double>(options.total_steps - 1);
  const double step = std::min(static_cast<double>(index), final_step);
  const double top = options.pct_start * static_cast<double>(options.total_steps) - 1;
  const auto phase = [&](double begin, double end, double from, double to) {
    const double progress = end > begin ? (step - begin) / (end - begin) : 1;
    return std::lerp(from, to,
                     options.anneal == Anneal::cosine ? cosine_share(progress) : progress);
  };
  if (step <= top) return phase(0, top, first, peak);
  if (!options.three_phase) return phase(top, final_step, peak, last);
  if (step <= 2 * top) return phase(top, 2 * top, peak, first);
  return phase(2 * top, final_step, first, last);
}

ParamScheduler one_cycle(const std::shared_ptr<torch::optim::Optimizer>& optimizer,
                         const OneCycleOptions& options) {
  constexpr const char* name = "OneCycleScheduler";
  require_at_least(name, "total_steps", options.total_steps, 1);
  if (!(options.pct_start >= 0 && options.pct_start <= 1)) {
    detail::fail(name, "expected a pct_start from 0 to 1, got ", options.pct_start);
  }
  if (!(options.div_factor > 0 && options.final_div_factor > 0)) {
    detail::fail(name, "expected a div_factor and a final_div_factor above 0, got ",
                 options.div_factor, " and ", options.final_div_factor);
  }
  const auto rate = [options](int64_t index, double initial) {
    const double peak = options.max_lr.value_or(initial);
    const double first = peak / options.div_factor;
    return one_cycle_value(options, index, first, peak, first / options.final_div_factor);
  };
  ParamScheduler rates(name, detail::schedule_of(ScheduledParam(optimizer), rate));
  if (!options.cycle_momentum) return rates;
  const ParamScheduler momenta({optimizer, Param::momentum}, [options](int64_t index) {
    return one_cycle_value(options, index, options.max_momentum, options.base_momentum,
                           options.max_momentum);
  });
  return {name, ParamGroupScheduler({rates, momenta}).schedule()};
}

}  // namespace

LinearCyclicalScheduler::LinearCyclicalScheduler(const ScheduledParam& param,
                                                 const CycleOptions& options)
    : ParamScheduler(cyclical("LinearCyclicalScheduler", param, options,
                              options.monotonic ? linear_share : triangle_share)) {}

CosineAnnealingScheduler::CosineAnnealingScheduler(const ScheduledParam& param,
                                                   const CycleOptions& options)
    : ParamScheduler(cyclical("CosineAnnealingScheduler", param, options, cosine_share)) {}

OneCycleScheduler::OneCycleScheduler(torch::optim::Optimizer& optimizer,
                                     const OneCycleOptions& options)
    : ParamScheduler(one_cycle({std::shared_ptr<void>(), &optimizer}, options)) {}

OneCycleScheduler::OneCycleScheduler(const std::shared_ptr<torch::optim::Optimizer>& optimizer,
                                     const OneCycleOptions& options)
    : ParamScheduler(one_cycle(optimizer, options)) {}

}  // namespace firesteel
