#include "firesteel/io/process/at_exit.h"

#include <cstdlib>
#include <mutex>
#include <vector>

#include "firesteel/io/process/forks.h"

namespace firesteel::detail {
namespace {

struct ExitTask {
  std::function<void()> finish;
  HomeProcess home{};  // The child of a fork has none of the writers' threads.
};

struct ExitTasks {
  std::mutex mutex;
  std::vector<std::weak_ptr<ExitTask>> tasks;

  static ExitTasks& get() {
    static auto* const all = (std::atexit(run), new ExitTasks);
    return *all;
  }

  static void run() {
    std::unique_lock lock(get().mutex);
    const auto tasks = get().tasks;
    lock.unlock();
    for (const auto& weak : tasks) {
      if (const auto task = weak.lock(); task && task->home.is_here()) task->finish();
    }
  }
};

}  // namespace

std::shared_ptr<void> finish_at_exit(std::function<void()> finish) {
  auto task = std::make_shared<ExitTask>(ExitTask{std::move(finish)});
  ExitTasks& all = ExitTasks::get();
  const std::scoped_lock lock(all.mutex);
  std::erase_if(all.tasks, [](const auto& weak) { return weak.expired(); });
  all.tasks.push_back(task);
  return task;
}

}  // namespace firesteel::detail
