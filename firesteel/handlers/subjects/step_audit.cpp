#include "firesteel/handlers/subjects/step_audit.h"

#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <bit>

#include "firesteel/engine/access.h"
#include "firesteel/engine/trial.h"

namespace firesteel::detail {
namespace {

constexpr const char* kAudit = "the audit of the step";

bool is_the_step(const EngineObserver::Span& span) {
  return span.kind == EngineObserver::Span::Kind::step && span.event == events::iteration_started;
}

}  // namespace

std::shared_ptr<StepAudit> StepAudit::of(EngineBase& engine) {
  auto audit = part_of<StepAudit>(engine);
  if (std::exchange(audit->is_attached_, true)) return audit;
  engine.add_observer(audit);
  const auto mark = [audit] {
    audit->has_stepped_ = true;
    if (audit->is_running_) audit->watch_->mark();
  };
  engine.on(events::optimizer_stepped, mark, {kAudit, Order::last});
  engine.on(
      events::iteration_completed.when([audit](const EngineBase& /*engine*/, int64_t /*count*/) {
        return audit->watch_ != nullptr;
      }),
      [audit](EngineBase& self) { audit->check(self); }, {kAudit, Order::last});
  return audit;
}

void StepAudit::begin(const Span& span) noexcept {
  constexpr uint64_t kLeastSteps = 8;
  constexpr uint64_t kBurst = 32;
  if (!is_the_step(span) || TrialScope::active()) return;
  watch_.reset();
  ++steps_;
  // A second model may start late, as after a warm-up, and must be saved too.
  const uint64_t burst = training_steps_ < 2              ? kBurst
                         : steps_ <= kLeastSteps || keep_ ? kLeastSteps
                                                          : 0;
  is_running_ = steps_ - std::bit_floor(steps_) < burst;
  if (!is_running_) return earlier_.reset();
  has_stepped_ = false;
  watch_ = std::make_unique<TensorWatch>(keep_);
}

void StepAudit::end(const Span& span) noexcept {
  if (is_the_step(span) && std::exchange(is_running_, false)) watch_->stop();
}

void StepAudit::check(EngineBase& engine) {
  const auto done = c10::make_scope_exit([this] {
    watch_->release();
    earlier_ = std::move(watch_);
  });
  if (has_stepped_ || std::ranges::any_of(watch_->writes(), &TensorWatch::Use::is_trainable))
    ++training_steps_;
  for (const Check& one : checks_) one(engine, *watch_, earlier_.get());
}

}  // namespace firesteel::detail
