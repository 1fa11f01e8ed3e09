// How the loops of several ranks keep in step: they run the same iterations, and stop together.

#include "firesteel/distributed/agreement.h"
#include "firesteel/distributed/batch_weight.h"
#include "firesteel/distributed/ranks.h"
#include "firesteel/engine/loop.h"

namespace firesteel::detail {
namespace {

using Clock = std::chrono::steady_clock;

std::atomic<Clock::rep> agreed_time = 0;

Clock::rep own_time() {
  static const Clock::time_point began = Clock::now();
  return (Clock::now() - began).count();
}

}  // namespace

Clock::time_point agreed_now() { return Clock::time_point(Clock::duration(agreed_time)); }

std::optional<int64_t> Loop::agree_on_data(const Source* source) {
  shared_ = has_peers() && (when_idle_ || (source != nullptr && source->asks_to_be_shared()));
  const std::optional<int64_t> size = source != nullptr ? source->size() : std::nullopt;
  if (!shared_) return size;
  const auto [longest, minus_shortest, any_unsized, unused] =
      agree("the start of a run", {size.value_or(0), -size.value_or(0), size ? 0 : 1});
  even_ = any_unsized == 0 && longest == -minus_shortest;
  return any_unsized != 0 ? std::nullopt : std::optional(longest);
}

void Loop::agree_on_requests(std::string_view what) {
  if (!shared_) return;
  const uint8_t own = requests_.exchange(0);
  const auto [terminate, terminate_epoch, interrupt, time] =
      agree(what, {own & kTerminate, own & kTerminateEpoch, own & kInterrupt, own_time()});
  agreed_requests_ |= terminate | terminate_epoch | interrupt;
  agreed_time = time;
}

bool Loop::fetch_shared() {
  const double outer = exchange_batch_weight(1);
  const bool fetched = cursor_.next();
  const bool any = even_ ? fetched : agree("the fetch of a batch", {fetched ? 1 : 0})[0] != 0;
  if (any && !fetched && when_idle_ != WhenIdle::skip && !cursor_.keep_last_batch()) {
    fail("Engine::run", "expected data with at least one batch on every rank, but rank ",
         distributed::get_rank(), " has none");
  }
  const double announced = exchange_batch_weight(outer);
  if (any) batch_weight_ = fetched ? announced : 0;
  return any;
}

}  // namespace firesteel::detail
