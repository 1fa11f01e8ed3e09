#include "firesteel/core/step_boundary.h"

#include <atomic>

namespace firesteel::detail {
namespace {

std::atomic<void (*)()> step_boundary_hook{nullptr};

}  // namespace

void set_step_boundary_hook(void (*hook)()) { step_boundary_hook.store(hook); }

bool has_step_boundary_hook() { return step_boundary_hook.load() != nullptr; }

void mark_step_boundary() {
  if (const auto hook = step_boundary_hook.load(std::memory_order_acquire)) hook();
}

}  // namespace firesteel::detail
