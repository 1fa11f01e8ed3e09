#include <c10/util/ScopeExit.h>
#include <sched.h>

#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>

#include "firesteel/distributed/transport/backends.h"
#include "firesteel/io/process/environment.h"

namespace firesteel::detail {
namespace {

using Gloo = c10d::ProcessGroupGloo;

// A device's thread spins while another holds a connection's lock. If it has taken that one's core,
// it does so for a whole time slice. So it inherits SCHED_BATCH, whose threads preempt nobody.
std::shared_ptr<gloo::transport::Device> make_device(const std::string& address) {
  const sched_param no_priority{};
  const bool changed =
      sched_getscheduler(0) == SCHED_OTHER && sched_setscheduler(0, SCHED_BATCH, &no_priority) == 0;
  const auto restore = c10::make_scope_exit([&] {
    if (changed) sched_setscheduler(0, SCHED_OTHER, &no_priority);
  });
  const std::string_view interfaces = environment_variable("GLOO_SOCKET_IFNAME");
  const std::string first(interfaces.substr(0, interfaces.find(',')));
  return first.empty() ? Gloo::createDeviceForHostname(address)
                       : Gloo::createDeviceForInterface(first);
}

}  // namespace

bool has_gloo() { return true; }

void require_gloo() {}

c10::intrusive_ptr<c10d::Backend> make_gloo(const BackendSetup& setup, const std::string& address) {
  auto options = Gloo::Options::create(setup.timeout);
  options->devices.push_back(make_device(address));
  return c10::make_intrusive<Gloo>(setup.store, setup.rank, setup.size, options);
}

}  // namespace firesteel::detail
