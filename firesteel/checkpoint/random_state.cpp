#include "firesteel/checkpoint/random_state.h"

#include <ATen/Context.h>

#include "firesteel/core/tensors/generator_state.h"

namespace firesteel {
namespace {

std::vector<c10::Device> devices_with_generators() {
  std::vector<c10::Device> devices{c10::Device(c10::kCPU)};
  const int gpus = at::hasCUDA() ? at::detail::getCUDAHooks().deviceCount() : 0;
  for (int i = 0; i < gpus; ++i) devices.emplace_back(c10::kCUDA, static_cast<c10::DeviceIndex>(i));
  return devices;
}

}  // namespace

Dict random_state_dict() {
  Dict state;
  for (const c10::Device device : devices_with_generators()) {
    if (device.is_cuda() && !at::detail::getCUDAHooks().hasPrimaryContext(device.index())) continue;
    state[device.str()] = detail::generator_state(at::globalContext().defaultGenerator(device));
  }
  return state;
}

void load_random_state_dict(const Dict& state) {
  for (const c10::Device device : devices_with_generators()) {
    if (device.is_cuda() && !state.contains(device.str())) continue;
    detail::set_generator_state(at::globalContext().defaultGenerator(device),
                                state.get<at::Tensor>(device.str()));
  }
}

}  // namespace firesteel
