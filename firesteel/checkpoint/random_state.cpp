#include "firesteel/checkpoint/random_state.h"

#include <ATen/Context.h>

#include "firesteel/core/tensors/generator_state.h"
#include "firesteel/devices/backend.h"

namespace firesteel {
namespace {

std::vector<c10::Device> devices_with_generators() {
  std::vector<c10::Device> devices;
  for (const detail::Backend* backend : detail::backends()) {
    for (const c10::Device device : backend->devices_with_generators()) devices.push_back(device);
  }
  return devices;
}

}  // namespace

Dict random_state_dict() {
  Dict state;
  for (const c10::Device device : devices_with_generators()) {
    if (!detail::backend_of(device).may_have_drawn(device.index())) continue;
    state[device.str()] = detail::generator_state(at::globalContext().defaultGenerator(device));
  }
  return state;
}

void load_random_state_dict(const Dict& state) {
  for (const c10::Device device : devices_with_generators()) {
    if (!device.is_cpu() && !state.contains(device.str())) continue;
    detail::set_generator_state(at::globalContext().defaultGenerator(device),
                                state.get<at::Tensor>(device.str()));
  }
}

}  // namespace firesteel
