#include "firesteel/handlers/checkpoint/stop_on_signal.h"

#include <pthread.h>

#include <atomic>
#include <csignal>
#include <mutex>
#include <optional>

#include "firesteel/distributed/agreement.h"
#include "firesteel/engine/access.h"
#include "firesteel/io/process/forks.h"

namespace firesteel {
namespace detail {
namespace {

// A process has one handler for each signal, which all watches share.
std::atomic<int> last_signal{0};
std::atomic<bool> interrupted{false};
std::mutex watch_mutex;
int armed_watches = 0;
struct sigaction earlier_terminate{};
struct sigaction earlier_interrupt{};

void note_signal(int number) {
  last_signal = number;
  if (number == SIGINT && interrupted.exchange(true)) {
    std::signal(SIGINT, SIG_DFL);
    std::raise(SIGINT);
  }
}

void restore_earlier_handlers() {
  sigaction(SIGTERM, &earlier_terminate, nullptr);
  sigaction(SIGINT, &earlier_interrupt, nullptr);
}

// A forked helper has no run that would stop, so the signals end it as they did before.
void disarm_in_child() {
  if (std::exchange(armed_watches, 0) > 0) restore_earlier_handlers();
  watch_mutex.unlock();
}

}  // namespace

bool is_stopping_on_signal() {
  const std::scoped_lock lock(watch_mutex);
  return armed_watches > 0 && last_signal != 0;
}

class SignalWatch {
 public:
  SignalWatch() = default;
  SignalWatch(const SignalWatch&) = delete;
  SignalWatch& operator=(const SignalWatch&) = delete;
  ~SignalWatch() { disarm(); }

  void arm() {
    if (is_armed()) return;
    armed_in_.emplace();
    [[maybe_unused]] static const int registered =
        pthread_atfork([] { watch_mutex.lock(); }, [] { watch_mutex.unlock(); }, disarm_in_child);
    const std::scoped_lock lock(watch_mutex);
    if (armed_watches++ > 0) return;
    last_signal = 0;
    interrupted = false;
    struct sigaction action{};
    action.sa_handler = note_signal;
    action.sa_flags = SA_RESTART;
    sigaction(SIGTERM, &action, &earlier_terminate);
    sigaction(SIGINT, &action, &earlier_interrupt);
  }

  void disarm() {
    if (!is_armed()) return;
    armed_in_.reset();
    const std::scoped_lock lock(watch_mutex);
    if (--armed_watches == 0) restore_earlier_handlers();
    seen_ = last_signal;
  }

  int signal() const { return is_armed() ? last_signal.load() : seen_; }

 private:
  bool is_armed() const { return armed_in_ && armed_in_->is_here(); }

  std::optional<HomeProcess> armed_in_;
  int seen_ = 0;
};

}  // namespace detail

int SignalHandle::signal() const { return watch_->signal(); }

SignalHandle stop_on_signal(EngineBase& engine) {
  static constexpr const char* kName = "stop_on_signal";
  const auto watch = std::make_shared<detail::SignalWatch>();
  const auto disarm = [watch](EngineBase& /*engine*/) { watch->disarm(); };
  // The signal handler does not call terminate itself, which could stop the run after the handlers
  // of iteration_started, and a resumed run would run those again.
  const auto check = [watch](EngineBase& self) {
    if (watch->signal() != 0) self.terminate();
  };
  // A run that was interrupted goes on with no `started`.
  engine.on(events::started | events::iteration_started, [watch] { watch->arm(); },
            {kName, Order::first});
  engine.on(events::iteration_completed | events::epoch_completed, check, {kName, Order::last});
  // The signal may have reached one rank or host only, and all must leave for the same reason.
  const auto tell_others = [](const EngineBase& self) {
    if (!detail::EngineAccess::loop(self).decides_with_others()) return;
    detail::last_signal = static_cast<int>(detail::agree(kName, {detail::last_signal})[0]);
  };
  engine.on(events::completed, tell_others, {kName, Order::first});
  const auto after_saves = [disarm](EngineBase& self) {
    self.defer(disarm, kName, Phase::release);
  };
  engine.on(events::completed | events::interrupt, after_saves, {kName, Order::last});
  engine.on(events::exception_raised, disarm, {kName, Order::last});
  return SignalHandle(watch);
}

}  // namespace firesteel
