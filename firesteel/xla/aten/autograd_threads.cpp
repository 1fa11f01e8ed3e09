#include "firesteel/xla/aten/autograd_threads.h"

#include <torch/csrc/autograd/engine.h>

#include "firesteel/xla/runtime/client.h"
#include "firesteel/xla/runtime/counters.h"

namespace firesteel::detail::xla {
namespace {

using AutogradEngine = torch::autograd::Engine;

// Python has an engine of its own, which cannot be replaced.
bool has_base_engine() {
  return &AutogradEngine::get_default_engine() == &AutogradEngine::get_base_engine();
}

// An engine counts the devices only once. This one is never destroyed, since that would wait for
// threads that a forked child does not have.
AutogradEngine& engine_with_devices() {
  struct FreshEngine final : AutogradEngine {};
  static auto* const engine = new FreshEngine;
  return *engine;
}

}  // namespace

c10::DeviceIndex devices_for_autograd() { return has_base_engine() ? 0 : kMostDevices; }

void give_autograd_threads() {
  [[maybe_unused]] static const bool given = [] {
    if (has_base_engine()) torch::autograd::set_default_engine_stub(engine_with_devices);
    return true;
  }();
}

}  // namespace firesteel::detail::xla
