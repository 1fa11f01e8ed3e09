#include "firesteel/distributed/transport/closing.h"

#include <cstdlib>
#include <future>
#include <map>
#include <mutex>
#include <thread>

#include "firesteel/io/process/forks.h"

namespace firesteel::detail {
namespace {

// A peer that has left early learns it only when this process is gone, so it does not wait long.
constexpr std::chrono::seconds kPatienceWhenClean{30};
constexpr std::chrono::seconds kPatienceAfterFailure{5};

struct OpenBackends {
  // Never destroyed, since a static group may close after it.
  static OpenBackends& get() {
    static auto* const open = new OpenBackends;
    return *open;
  }

  /// Those of `group`, or all.
  void close(std::optional<int64_t> group, bool is_clean) {
    if (!home.is_here()) return;  // A child of `fork` has none of their threads.
    std::vector<BackendPointer> closing;
    {
      const std::scoped_lock lock(mutex);
      std::erase_if(of_group, [&](const auto& entry) {
        if (group && *group != entry.first) return false;
        closing.push_back(entry.second);
        return true;
      });
    }
    close_backends(std::move(closing), is_clean,
                   is_clean ? kPatienceWhenClean : kPatienceAfterFailure);
  }

  HomeProcess home;
  std::mutex mutex;
  std::map<int64_t, BackendPointer, std::greater<>> of_group;
};

}  // namespace

bool close_backends(std::vector<BackendPointer> backends, bool is_clean,
                    std::chrono::milliseconds patience) {
  if (backends.empty()) return true;
  std::promise<void> closed;
  const std::future<void> done = closed.get_future();
  std::thread closer(
      [backends = std::move(backends), closed = std::move(closed), is_clean]() mutable {
        for (const BackendPointer& backend : backends) {
          try {
            is_clean ? backend->shutdown() : backend->abort();
          } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the others must close.
          }
        }
        backends.clear();
        closed.set_value();
      });
  const bool is_closed = done.wait_for(patience) == std::future_status::ready;
  is_closed ? closer.join() : closer.detach();
  return is_closed;
}

void close_at_exit(int64_t group, BackendPointer backend) {
  OpenBackends& open = OpenBackends::get();
  const std::scoped_lock lock(open.mutex);
  open.of_group.emplace(group, std::move(backend));
  [[maybe_unused]] static const int is_registered = ::on_exit(
      [](int status, void* /*unused*/) { OpenBackends::get().close(std::nullopt, status == 0); },
      nullptr);
}

void close_group(int64_t group, bool is_clean) { OpenBackends::get().close(group, is_clean); }

}  // namespace firesteel::detail
