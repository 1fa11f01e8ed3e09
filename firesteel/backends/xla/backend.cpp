#include "firesteel/devices/backend.h"

#include <torch/library.h>

#include "firesteel/backends/xla/aten/hints.h"
#include "firesteel/backends/xla/aten/storage.h"
#include "firesteel/backends/xla/hosts.h"
#include "firesteel/backends/xla/pjrt/discovery.h"
#include "firesteel/backends/xla/planning/planning_driver.h"
#include "firesteel/backends/xla/replay/replayer.h"
#include "firesteel/backends/xla/runtime/cell.h"
#include "firesteel/backends/xla/runtime/counters.h"
#include "firesteel/backends/xla/runtime/driver.h"
#include "firesteel/backends/xla/runtime/faults.h"
#include "firesteel/backends/xla/tpu/host.h"
#include "firesteel/core/planning.h"
#include "firesteel/devices/device.h"
#include "firesteel/devices/host_memory.h"
#include "firesteel/io/process/environment.h"

namespace firesteel::detail::xla {
namespace {

bool knows_devices() { return driver().knows_devices(); }

// The platform that the runtime drives, or would once started. It starts only a plugin that the
// user named, since nothing else tells what that is.
std::string target_platform() {
  const bool is_settled = knows_devices() || optional_variable("FIRESTEEL_XLA_PLUGIN");
  return is_settled ? device_properties().at(0).platform : pjrt::wanted_platform();
}

const char* why_no_tpu() {
  if (!driver().holds_values()) return ": this plan is for GPUs. Use 'auto' or 'xla'";
  if (!tpu_chips().empty()) {
    return ": there is a TPU chip, but PJRT_DEVICE or FIRESTEEL_XLA_PLUGIN chooses another "
           "platform. Unset it";
  }
  return target_platform() == "cuda"
             ? ": there is no TPU chip. Run on a TPU VM, or use 'xla', which here runs on a GPU"
             : ": there is no TPU chip. Run on a TPU VM, or use 'xla', which here runs on the CPU";
}

class XlaBackend final : public Backend {
 public:
  XlaBackend() : Backend(c10::kXLA) {}

  Presence presence() const override {
    if (const std::string platform = target_platform(); !platform.empty() && platform != "cpu")
      return Presence::accelerator;
    std::error_code ignored;
    const bool has_plugin =
        knows_devices() || std::filesystem::exists(pjrt::cpu_plugin_path(), ignored);
    return has_plugin ? Presence::present : Presence::absent;
  }

  std::string summary() const override {
    const std::string platform = target_platform();
    const char* const other = platform == "cuda" ? " (a GPU)" : " (not a TPU)";
    return (knows_devices() ? Backend::summary() : "xla") +
           (platform == "tpu" ? std::string(" (a TPU)") : other);
  }

  int count() const override { return device_count(); }

  c10::Device choose(std::string_view name, c10::DeviceIndex index) const override {
    if (name == "auto") name = target_platform() == "tpu" ? "tpu" : "xla";
    const bool wants_tpu = !name.starts_with("xla");
    if (wants_tpu && target_platform() != "tpu") fail_missing_device(name, why_no_tpu());
    const c10::Device chosen = Backend::choose(name, index);
    if (wants_tpu && !is_tpu())
      fail_missing_device(name, ": TPU_LIBRARY_PATH is a plugin for another platform");
    share_first_seed();
    return chosen;
  }

  DeviceProperties properties(c10::DeviceIndex index) const override {
    DeviceProperties found = device_properties().at(index);
    if (!found.memory_bytes) found.memory_bytes = memory(index).total;
    return found;
  }

  MemoryInfo memory(c10::DeviceIndex index) const override {
    const DeviceProperties& it = device_properties().at(index);
    const Counters::Memory& counted = counters().memory.at(index);
    MemoryInfo info{.device = it.name,
                    .chip = it.chip,
                    .core = it.core,
                    .used = counted.bytes.load(),
                    .total = it.memory_bytes,
                    .peak = std::max(counted.peak.load(), counted.bytes.load())};
    if (const auto stats = driver().memory_stats(index)) {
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

  // One process drives all the cores of its host.
  std::vector<c10::Device> reported_with(c10::Device /*device*/) const override {
    std::vector<c10::Device> cores;
    cores.reserve(count());
    for (int i = 0; i < count(); ++i) cores.emplace_back(c10::kXLA, i);
    return cores;
  }

  // By an accelerator's compiler's count. It stays 0 where that counts none, and on the CPU.
  double launched_flops(c10::DeviceIndex index) const override {
    return counters().flops.at(index);
  }

  bool is_lazy() const override { return true; }
  bool holds_values() const override { return driver().holds_values(); }

  void note_weights(const std::vector<at::Tensor>& weights) const override {
    const GraphLock lock(graph_mutex());
    for (const at::Tensor& weight : weights) driver().note_weight(weight);
  }

  std::optional<uint64_t> last_write(const at::Tensor& tensor) const override {
    const GraphLock lock(graph_mutex());
    return cell_of(tensor).last_write();
  }

  void sync(c10::DeviceIndex index) const override {
    const GraphLock lock(graph_mutex());
    PendingGraph::of(index).end(Cut::step);
  }

  void wait(c10::DeviceIndex index) const override {
    const GraphLock lock(graph_mutex());
    sync(index);
    PendingGraph::of(index).executor().drain(0);
    throw_fault(index);
  }

  std::vector<at::Tensor> barrier(const std::vector<at::Tensor>& tensors) const override {
    return behind_barrier(tensors);
  }

  std::unique_ptr<Replayer> make_replayer(c10::DeviceIndex index,
                                          bool /*is_tuned*/) const override {
    return xla::make_replayer(index);
  }
};

// The one place where the back end asks whether it is to run programs or to plan them.
bool register_xla() {
  if (is_planning()) install_planning_driver(environment_variable(kPlanFolderVariable));
  return register_backend(new XlaBackend);
}

[[maybe_unused]] const bool kXlaIsRegistered = register_xla();

void sync_all_devices() {
  if (!knows_devices()) return;
  for (int i = 0; i < device_count(); ++i) {
    backend_of(c10::kXLA).sync(static_cast<c10::DeviceIndex>(i));
  }
}

// For programs that reach the device through ATen alone, as Python does.
TORCH_LIBRARY(firesteel, library) {
  library.def("xla_sync() -> ()", sync_all_devices);
  library.def("xla_report() -> str", [] { return to_json(xla_report()); });
}

}  // namespace
}  // namespace firesteel::detail::xla
