#include "firesteel/xla/runtime/client.h"

#include <algorithm>

#include "firesteel/core/error.h"
#include "firesteel/xla/pjrt/discovery.h"
#include "firesteel/xla/runtime/counters.h"

namespace firesteel::detail::xla {
namespace {

std::atomic<bool> client_started{false};

const pjrt::Client* start_client() {
  const pjrt::PluginChoice choice = pjrt::choose_plugin();
  const auto* const started = new pjrt::Client(pjrt::Plugin::load(choice.path), choice.options);
  client_started = true;
  return started;
}

}  // namespace

const pjrt::Client& client() {
  static const pjrt::Client* const instance = start_client();
  return *instance;
}

bool client_is_started() { return client_started; }

int device_count() { return std::min(static_cast<int>(client().devices().size()), kMostDevices); }

const pjrt::Device& device_at(DeviceIndex index) { return client().devices().at(index); }

DeviceIndex& current_device() {
  thread_local DeviceIndex index = 0;
  return index;
}

}  // namespace firesteel::detail::xla
