// Fills the seam of devices/, and offers the same to programs that reach the device through ATen.

#include <torch/library.h>

#include <fstream>

#include "firesteel/devices/xla_backend.h"
#include "firesteel/xla/aten/registry.h"
#include "firesteel/xla/pjrt/discovery.h"
#include "firesteel/xla/runtime/cell.h"
#include "firesteel/xla/runtime/counters.h"
#include "firesteel/xla/runtime/faults.h"

namespace firesteel::detail::xla_backend {
namespace {

void sync_all() {
  if (!xla::client_is_started()) return;
  for (int device = 0; device < xla::device_count(); ++device) {
    sync(static_cast<c10::DeviceIndex>(device));
  }
}

TORCH_LIBRARY(firesteel, library) {
  library.def("xla_sync() -> ()", sync_all);
  library.def("xla_report() -> str", [] { return to_json(report()); });
}

const struct ReportAtExit {
  ~ReportAtExit() {
    const auto path = xla::pjrt::environment_variable("FIRESTEEL_XLA_REPORT");
    if (path && !(std::ofstream(*path) << to_json(report()) << '\n' << std::flush)) {
      warn("xla: cannot write the report to ", *path);
    }
  }
} kReportAtExit;

}  // namespace

bool targets_tpu() {
  return xla::client_is_started() ? xla::client().platform() == "tpu" : xla::pjrt::wants_tpu();
}

int device_count() { return xla::device_count(); }

c10::DeviceIndex current_device() { return xla::current_device(); }

void sync(c10::DeviceIndex device) {
  require_device({c10::kXLA, device});
  const xla::GraphLock lock(xla::graph_mutex());
  xla::PendingGraph::of(device).end(xla::Cut::step);
}

void wait(c10::DeviceIndex device) {
  const xla::GraphLock lock(xla::graph_mutex());
  sync(device);
  xla::PendingGraph::of(device).executor().drain(0);
  xla::throw_fault(device);
}

XlaReport report() {
  xla::Counters& counters = xla::counters();
  XlaReport now{.compiles = counters.compiles,
                .cache_hits = counters.cache_hits,
                .executions = counters.executions,
                .transfers_to_host = counters.transfers_to_host,
                .transfers_to_device = counters.transfers_to_device,
                .live_buffers = counters.live_buffers};
  for (const auto& memory : counters.memory) now.live_bytes += memory.bytes;
  const std::scoped_lock lock(counters.fallbacks_mutex);
  now.fallbacks = counters.fallbacks;
  return now;
}

std::vector<std::string> lowered_operators() { return xla::lowered_operators(); }

}  // namespace firesteel::detail::xla_backend
