// Fills the seam of devices/, and offers the same to programs that reach the device through ATen.

#include <torch/library.h>
#include <unistd.h>

#include <climits>
#include <fstream>

#include "firesteel/backends/xla/aten/registry.h"
#include "firesteel/backends/xla/aten/replay.h"
#include "firesteel/backends/xla/aten/storage.h"
#include "firesteel/backends/xla/pjrt/discovery.h"
#include "firesteel/backends/xla/runtime/cell.h"
#include "firesteel/backends/xla/runtime/counters.h"
#include "firesteel/backends/xla/runtime/faults.h"
#include "firesteel/backends/xla/runtime/replicas.h"
#include "firesteel/core/console.h"
#include "firesteel/core/planning.h"
#include "firesteel/devices/host_memory.h"
#include "firesteel/devices/xla_backend.h"

namespace firesteel::detail::xla_backend {
namespace {

void sync_all() {
  if (!xla::client_is_started() && !is_planning()) return;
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
    if (!path || ::getpid() != process) return;
    // In place, since it may be a pipe, or a file that a script holds open.
    reserve_standard_descriptors();
    const BrokenPipeGuard guard;
    if (!(std::ofstream(*path) << to_json(report()) << '\n' << std::flush)) {
      warn("xla: cannot write the report to ", *path);
    }
  }

  pid_t process = ::getpid();
} kReportAtExit;

}  // namespace

bool targets_tpu() {
  const bool is_settled = is_planning() || xla::client_is_started() ||
                          xla::pjrt::environment_variable("FIRESTEEL_XLA_PLUGIN");
  return is_settled ? xla::is_tpu() : xla::pjrt::wants_tpu();
}

bool has_plugin() {
  std::error_code ignored;
  return targets_tpu() || xla::client_is_started() ||
         std::filesystem::exists(xla::pjrt::cpu_plugin_path(), ignored);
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

std::vector<at::Tensor> barrier(const std::vector<at::Tensor>& tensors) {
  const xla::GraphLock lock(xla::graph_mutex());
  xla::Lazies values;
  std::vector<xla::LazyType> types;
  for (const at::Tensor& tensor : tensors) {
    values.push_back(xla::read(tensor));
    types.push_back(values.back().type());
  }
  std::vector<at::Tensor> copies;
  for (const xla::Lazy& value :
       xla::emit("stablehlo.optimization_barrier", values, std::move(types), {})) {
    copies.push_back(xla::new_tensor(tensors[0].device().index(), value.dtype(), value.shape()));
    xla::write(copies.back(), value);
  }
  return copies;
}

int64_t count_replicas(c10::DeviceIndex first, std::optional<int64_t> wanted) {
  const int64_t count = wanted.value_or(xla::most_replicas(first));
  return std::ssize(
      xla::replicas_of(first, static_cast<int>(std::min<int64_t>(count, INT_MAX))).device_ids);
}

void split(at::Tensor& tensor, int64_t replicas) {
  const xla::GraphLock lock(xla::graph_mutex());
  if (xla::read(tensor).node()->split == replicas) return;
  // A copy costs nothing here, and keeps the tensor's place in autograd.
  tensor = tensor.clone();
  xla::write(tensor, xla::split_rows(xla::read(tensor), static_cast<int>(replicas)));
}

std::optional<int> host_index() {
  if (!xla::client_is_started()) return std::nullopt;
  const auto& [ids, own] = std::tie(xla::client().all_ids(), xla::client().devices());
  return ids.size() > own.size() ? std::optional(own[0].description.process) : std::nullopt;
}

Recording record(at::TensorList inputs, RecordedBody body) { return xla::record(inputs, body); }

DeviceProperties properties(c10::DeviceIndex device) {
  DeviceProperties found = xla::device_properties().at(device);
  if (!found.memory_bytes) found.memory_bytes = memory_info(device).total;
  return found;
}

MemoryInfo memory_info(c10::DeviceIndex device) {
  const DeviceProperties& it = xla::device_properties().at(device);
  const xla::Counters::Memory& counted = xla::counters().memory.at(device);
  MemoryInfo info{.device = it.name,
                  .chip = it.chip,
                  .core = it.core,
                  .used = counted.bytes.load(),
                  .total = it.memory_bytes,
                  .peak = std::max(counted.peak.load(), counted.bytes.load())};
  if (const auto stats =
          is_planning() ? std::nullopt : xla::client().memory_stats(xla::device_at(device))) {
    info.used = stats->used;
    info.peak = stats->peak;
    if (stats->limit) info.total = stats->limit;
  }
  if (it.platform == "cpu") {
    info.total = host_memory_limit();
    info.free = host_memory_available();
  } else if (info.total) {
    info.free = std::max<int64_t>(*info.total - *info.used, 0);
  }
  return info;
}

double launched_flops(c10::DeviceIndex device) { return xla::counters().flops.at(device); }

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
