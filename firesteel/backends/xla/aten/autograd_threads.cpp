#include "firesteel/backends/xla/aten/autograd_threads.h"

#include <torch/csrc/autograd/engine.h>

#include <atomic>

#include "firesteel/backends/xla/runtime/counters.h"

namespace firesteel::detail::xla {
namespace {

using AutogradEngine = torch::autograd::Engine;

std::atomic<bool> has_xla_tensors{false};

// Python has an engine of its own, which cannot be replaced.
bool has_base_engine() {
  return &AutogradEngine::get_default_engine() == &AutogradEngine::get_base_engine();
}

// An engine's threads cannot be added to, so this one takes the base engine's place.
struct EngineWithDevices final : AutogradEngine {
  EngineWithDevices() {
    initialize_device_threads_pool();  // It acts only once in a process.
    if (device_ready_queues_.empty()) start_device_threads();
  }

  // Never destroyed, since that would wait for threads that a forked child does not have.
  static AutogradEngine& get() {
    static auto* const engine = new EngineWithDevices;
    return *engine;
  }
};

}  // namespace

c10::DeviceIndex devices_for_autograd() {
  return has_xla_tensors || !has_base_engine() ? kMostDevices : 0;
}

void give_autograd_threads() {
  [[maybe_unused]] static const bool given = [] {
    has_xla_tensors = true;
    if (has_base_engine()) torch::autograd::set_default_engine_stub(EngineWithDevices::get);
    return true;
  }();
}

}  // namespace firesteel::detail::xla
