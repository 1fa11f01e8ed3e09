#include "firesteel/handlers/device_info.h"

#include <chrono>

#include "firesteel/devices/backend.h"
#include "firesteel/devices/device.h"

namespace firesteel {
namespace {

struct WorkDone {
  std::chrono::steady_clock::time_point time;
  int64_t iteration = 0;
  double flops = 0;
};

void write_memory(Dict& metrics, c10::Device core) {
  const MemoryInfo memory = memory_info(core);
  for (const auto& [name, bytes] : {std::pair("used", memory.used),
                                    {"free", memory.free},
                                    {"total", memory.total},
                                    {"peak", memory.peak}}) {
    if (bytes) metrics[detail::concat("memory/", memory.device, '/', name)] = *bytes;
  }
}

}  // namespace

DeviceInfo::DeviceInfo(c10::Device device, DeviceInfoOptions options)
    : device_(firesteel::device(device.str())), options_(options) {
  for (const auto& [name, rate] : {std::pair("flops_per_iteration", options.flops_per_iteration),
                                   {"peak_flops", options.peak_flops}}) {
    if (rate && !(*rate > 0))
      detail::fail("DeviceInfo", "expected ", name, " above 0, got ", *rate);
  }
  if (!options_.peak_flops) options_.peak_flops = properties(device_).peak_bf16_flops;
}

void DeviceInfo::attach(EngineBase& engine, const EventSet& on) const {
  const auto measure = [device = device_,
                        each = options_.flops_per_iteration](const StateBase& state) {
    const double launched = detail::backend_of(device).launched_flops(device.index());
    return WorkDone{std::chrono::steady_clock::now(), state.iteration,
                    each ? *each * static_cast<double>(state.iteration) : launched};
  };
  const auto last = std::make_shared<WorkDone>(measure(engine.state()));
  engine.on(events::started, [=](EngineBase& self) { *last = measure(self.state()); },
            {"DeviceInfo", Order::last});
  const auto report = [=, cores = detail::backend_of(device_).reported_with(device_),
                       peak = options_.peak_flops](EngineBase& self) {
    Dict& metrics = self.state().metrics;
    for (const c10::Device core : cores) write_memory(metrics, core);
    const WorkDone now = measure(self.state());
    if (!peak || now.iteration == last->iteration || now.flops <= last->flops) return;
    metrics["mfu"] = (now.flops - last->flops) /
                     std::chrono::duration<double>(now.time - last->time).count() / *peak;
    *last = now;
  };
  engine.on(on, report, {"DeviceInfo"});
}

}  // namespace firesteel
