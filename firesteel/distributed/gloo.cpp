#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>

#include "firesteel/core/environment.h"
#include "firesteel/distributed/backends.h"

namespace firesteel::detail {

bool has_gloo() { return true; }

void require_gloo() {}

c10::intrusive_ptr<c10d::Backend> make_gloo(const BackendSetup& setup, const std::string& address) {
  using Gloo = c10d::ProcessGroupGloo;
  auto options = Gloo::Options::create(setup.timeout);
  const std::string_view interfaces = environment_variable("GLOO_SOCKET_IFNAME");
  const std::string first(interfaces.substr(0, interfaces.find(',')));
  options->devices.push_back(first.empty() ? Gloo::createDeviceForHostname(address)
                                           : Gloo::createDeviceForInterface(first));
  return c10::make_intrusive<Gloo>(setup.store, setup.rank, setup.size, options);
}

}  // namespace firesteel::detail
