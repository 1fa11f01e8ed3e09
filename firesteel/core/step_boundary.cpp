#include "firesteel/core/step_boundary.h"

#include <atomic>
#include <utility>

namespace firesteel::detail {
namespace {

std::atomic<void (*)()> step_boundary_hook{nullptr};
thread_local ActivityScope::Activity thread_activity = ActivityScope::other;

}  // namespace

void set_step_boundary_hook(void (*hook)()) { step_boundary_hook.store(hook); }

bool has_step_boundary_hook() { return step_boundary_hook.load() != nullptr; }

void mark_step_boundary() {
  if (const auto hook = step_boundary_hook.load(std::memory_order_acquire)) hook();
}

ActivityScope::ActivityScope(Activity activity)
    : outer_(std::exchange(thread_activity, activity)) {}

ActivityScope::~ActivityScope() { thread_activity = outer_; }

ActivityScope::Activity ActivityScope::current() { return thread_activity; }

}  // namespace firesteel::detail
