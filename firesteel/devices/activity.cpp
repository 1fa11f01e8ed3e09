#include "firesteel/devices/activity.h"

#include <mutex>
#include <vector>

namespace firesteel::detail {

struct DeviceActivityScope::Listeners {
  std::vector<std::weak_ptr<DeviceListener>> all;

  struct Current {
    std::mutex mutex;
    std::shared_ptr<const Listeners> listeners;
  };

  // Never destroyed, since tensors may still be read while the process exits.
  static Current& current() {
    static auto* const instance = new Current;
    return *instance;
  }
};

void add_device_listener(const std::shared_ptr<DeviceListener>& listener) {
  using Listeners = DeviceActivityScope::Listeners;
  auto& [mutex, listeners] = Listeners::current();
  const std::scoped_lock lock(mutex);
  Listeners next = listeners ? *listeners : Listeners();
  std::erase_if(next.all, [](const auto& other) { return other.expired(); });
  next.all.push_back(listener);
  listeners = std::make_shared<const Listeners>(std::move(next));
}

DeviceActivityScope::DeviceActivityScope(DeviceActivity activity) : activity_(activity) {
  {
    auto& [mutex, listeners] = Listeners::current();
    const std::scoped_lock lock(mutex);
    listeners_ = listeners;
  }
  if (!listeners_) return;
  for (const auto& weak : listeners_->all) {
    if (const auto listener = weak.lock()) listener->begin(activity_);
  }
}

DeviceActivityScope::~DeviceActivityScope() {
  if (!listeners_) return;
  for (const auto& weak : listeners_->all) {
    if (const auto listener = weak.lock()) listener->end(activity_);
  }
}

}  // namespace firesteel::detail
