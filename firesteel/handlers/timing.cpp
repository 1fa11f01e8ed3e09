#include "firesteel/handlers/timing.h"

#include <algorithm>

#include "firesteel/engine/access.h"

namespace firesteel {

TimeLimit::TimeLimit(std::chrono::duration<double> limit) : limit_(limit) {
  if (!(limit.count() > 0))
    detail::fail("TimeLimit", "expected a limit above 0 seconds, got ", limit.count());
}

void TimeLimit::attach(EngineBase& engine, const EventSet& on) const {
  engine.on(on, *this, {.name = "TimeLimit"});
}

void TimeLimit::operator()(EngineBase& engine) const {
  if (std::chrono::steady_clock::now() - since_ < limit_) return;
  const detail::Loop& loop = detail::EngineAccess::loop(engine);
  if (loop.awaits_termination()) return;
  detail::warn("TimeLimit: ", limit_.count(), " seconds have passed, so the run ends at ",
               loop.has_joined_hosts() ? "or just after " : "", "iteration ",
               engine.state().iteration);
  engine.terminate();
}

struct Timer::Stopwatch {
  using Clock = std::chrono::steady_clock;

  bool average;
  double earlier = 0;
  int64_t steps = 0;
  std::optional<Clock::time_point> since = Clock::now();

  double seconds() const {
    return earlier + (since ? std::chrono::duration<double>(Clock::now() - *since).count() : 0);
  }

  Dict state_dict() const {
    return {{"seconds", seconds()}, {"steps", steps}, {"running", since.has_value()}};
  }

  void load_state_dict(const Dict& state) {
    *this = {average, state.get<double>("seconds"), state.get<int64_t>("steps"),
             state.get<bool>("running") ? std::optional(Clock::now()) : std::nullopt};
  }
};

Timer::Timer(bool average) : watch_(std::make_shared<Stopwatch>(Stopwatch{average})) {}

void Timer::attach(EngineBase& engine, const TimerEvents& on) const {
  const HandlerOptions named{.name = "Timer"};
  const auto start = [timer = *this,
                      resumes_itself = !on.resume.items().empty()](EngineBase& self) {
    if (self.last_event() != events::started || self.state().iteration == 0) return timer.reset();
    if (!resumes_itself) timer.resume();
  };
  detail::track_state(engine, named.name, watch_);
  engine.on(on.start, start, named);
  engine.on(on.pause, [timer = *this] { timer.pause(); }, named);
  engine.on(on.resume, [timer = *this] { timer.resume(); }, named);
  engine.on(on.step, [timer = *this] { timer.step(); }, named);
}

void Timer::reset() const { *watch_ = {watch_->average}; }

void Timer::pause() const {
  watch_->earlier = watch_->seconds();
  watch_->since.reset();
}

void Timer::resume() const {
  if (!watch_->since) watch_->since = Stopwatch::Clock::now();
}

void Timer::step() const { ++watch_->steps; }

double Timer::value() const {
  return watch_->seconds() /
         static_cast<double>(watch_->average ? std::max<int64_t>(watch_->steps, 1) : 1);
}

int64_t Timer::step_count() const { return watch_->steps; }

}  // namespace firesteel
