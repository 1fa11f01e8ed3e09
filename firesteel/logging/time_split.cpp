#include "firesteel/logging/time_split.h"

namespace firesteel::detail {

void TimeSplit::begin(const Span& span) noexcept {
  thread_.store(std::this_thread::get_id(), std::memory_order_relaxed);
  enter(span.kind == Span::Kind::data ? kData : span.kind == Span::Kind::step ? kStep : kHandlers);
}

void TimeSplit::end(const Span& /*span*/) noexcept {
  leave();
  if (open_.empty()) thread_.store({}, std::memory_order_relaxed);
}

void TimeSplit::begin(DeviceActivity activity) noexcept {
  if (thread_.load(std::memory_order_relaxed) != std::this_thread::get_id()) return;
  // A launch belongs to whatever asked for it.
  enter(activity == DeviceActivity::execute ? open_.back()
        : activity == DeviceActivity::read  ? kDeviceWait
                                            : kCompile);
}

void TimeSplit::end(DeviceActivity /*activity*/) noexcept {
  if (thread_.load(std::memory_order_relaxed) == std::this_thread::get_id()) leave();
}

void TimeSplit::enter(Part part) {
  count_until_now();
  open_.push_back(part);
}

void TimeSplit::leave() {
  count_until_now();
  if (!open_.empty()) open_.pop_back();
}

void TimeSplit::count_until_now() {
  const auto now = Clock::now();
  if (!open_.empty()) seconds_[open_.back()] += std::chrono::duration<double>(now - since_).count();
  since_ = now;
}

Dict TimeSplit::state_dict() const {
  Dict state;
  for (size_t part = 0; part < kParts; ++part) {
    if (part <= kHandlers || seconds_[part] > 0) state[kNames[part]] = seconds_[part];
  }
  return state;
}

void TimeSplit::load_state_dict(const Dict& state) {
  for (size_t part = 0; part < kParts; ++part) {
    seconds_[part] = state.contains(kNames[part]) ? state.get<double>(kNames[part]) : 0;
  }
}

}  // namespace firesteel::detail
