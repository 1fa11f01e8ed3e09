#include "cli/device_reports.h"

#include <algorithm>
#include <iomanip>
#include <iostream>
#include <nlohmann/json.hpp>

#include "cli/table.h"
#include "firesteel/backends/xla/tpu/host.h"
#include "firesteel/core/error.h"
#include "firesteel/devices/device.h"
#include "firesteel/devices/gpus.h"
#include "firesteel/devices/properties.h"
#include "firesteel/plan/plan.h"

namespace firesteel::cli {
namespace {

using Json = nlohmann::ordered_json;

struct Listing {
  std::vector<std::pair<DeviceProperties, MemoryInfo>> devices;
  std::optional<int> holder;
  std::optional<std::string> problem;
  std::string source;  // Who named the devices that have the problem.
};

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

template <class T>
std::string or_dash(const std::optional<T>& value) {
  return value ? detail::concat(*value) : "-";
}

std::string scaled(std::optional<double> value, double step,
                   std::initializer_list<const char*> units) {
  if (!value) return "-";
  const auto* unit = units.begin();
  for (; *value >= step && unit + 1 != units.end(); ++unit) *value /= step;
  return detail::concat(std::fixed, std::setprecision(unit == units.begin() ? 0 : 2), *value, ' ',
                        *unit);
}

std::string size_text(std::optional<int64_t> bytes) {
  return scaled(bytes, 1024, {"B", "KiB", "MiB", "GiB", "TiB"});
}
std::string count_text(std::optional<double> count) {
  return scaled(count, 1000, {"", "k", "M", "G", "T", "P"});
}

// The runtime cannot say, so the PCI bus gives what it can.
void add_tpu_chips(Listing& listing) {
  const auto chips = detail::tpu_chips();
  for (int64_t i = 0; i < std::ssize(chips); ++i) {
    listing.devices.push_back({{.platform = "tpu",
                                .kind = std::string(chips[i]->kind),
                                .tpu_version = std::string(chips[i]->version),
                                .chip = i},
                               {}});
  }
  listing.holder = detail::tpu_holder();
  listing.source = "The chips are named from their PCI ids. ";
}

// GPUs that no runtime of this process drives are named by their driver.
void add_idle_gpus(Listing& listing) {
  const auto is_gpu = [](const auto& entry) { return entry.first.platform == "cuda"; };
  if (std::ranges::any_of(listing.devices, is_gpu)) return;
  for (const DeviceProperties& gpu : detail::driver_gpus()) {
    listing.devices.push_back({gpu, {.total = gpu.memory_bytes}});
    listing.source = "The GPUs are named by their driver. ";
    if (listing.problem) continue;
    listing.problem =
        "This LibTorch cannot use them. Build against one for CUDA, as `./run demo --device cuda` "
        "does, or set PJRT_DEVICE=CUDA to use them through XLA.";
  }
}

Listing list_this_machine() {
  Listing listing;
  try {
    for (const c10::Device device : devices())
      listing.devices.emplace_back(properties(device), memory_info(device));
  } catch (const Error& error) {
    if (detail::tpu_chips().empty() && detail::driver_gpus().empty()) throw;
    listing = {.devices = {{properties(c10::kCPU), memory_info(c10::kCPU)}},
               .problem = error.what()};
    add_tpu_chips(listing);
  }
  add_idle_gpus(listing);
  return listing;
}

Json to_document(const Listing& listing) {
  Json all = Json::array();
  for (const auto& [device, memory] : listing.devices) {
    all.push_back({{"name", device.name.empty() ? Json() : Json(device.name)},
                   {"platform", device.platform},
                   {"kind", device.kind},
                   {"tpu_version", or_null(device.tpu_version)},
                   {"chip", or_null(device.chip)},
                   {"core", or_null(device.core)},
                   {"coords", or_null(device.coords)},
                   {"process", or_null(device.process)},
                   {"cores_per_chip", or_null(device.cores_per_chip)},
                   {"peak_bf16_flops", or_null(device.peak_bf16_flops)},
                   {"memory",
                    {{"used", or_null(memory.used)},
                     {"free", or_null(memory.free)},
                     {"total", or_null(memory.total)},
                     {"peak", or_null(memory.peak)}}}});
  }
  return {{"devices", all},
          {"held_by", or_null(listing.holder)},
          {"problem", or_null(listing.problem)}};
}

Json to_document(const Plan& plan) {
  return {{plan.gpu.empty() ? "tpu" : "gpu", plan.tpu + plan.gpu},
          {"replicas", plan.replicas},
          {"fits", plan.fits},
          {"peak_bytes", plan.peak_bytes},
          {"limit_bytes", plan.limit_bytes},
          {"parameter_bytes", plan.parameter_bytes},
          {"optimizer_state_bytes", plan.optimizer_state_bytes},
          {"temporary_bytes", plan.temporary_bytes},
          {"flops", or_null(plan.flops)},
          {"estimated_step_seconds", or_null(plan.estimated_step_seconds)},
          {"fallbacks", plan.fallbacks},
          {"host_reads", plan.host_reads},
          {"programs", plan.programs},
          {"compile_seconds", plan.compile_seconds}};
}

std::string time_text(std::optional<double> seconds) {
  return scaled(seconds ? std::optional(*seconds * 1e9) : std::nullopt, 1000,
                {"ns", "us", "ms", "s"});
}

// Only the TPU's compiler counts operations and estimates the time.
void print_plan_table(const std::vector<Plan>& plans) {
  const bool has_tpu = std::ranges::any_of(plans, [](const Plan& one) { return one.gpu.empty(); });
  const bool has_gpu = std::ranges::any_of(plans, [](const Plan& one) { return one.tpu.empty(); });
  const char* const tpu_heading = has_gpu ? "TPU or GPU" : "TPU";
  Table rows{{has_tpu ? tpu_heading : "GPU", "replicas", "fits",
              has_tpu ? "peak a core" : "peak a GPU", "limit", "parameters", "optimizer state",
              "temporaries", "programs", "compile time"}};
  if (has_tpu) rows.back().insert(rows.back().end(), {"FLOPs a core", "step (estimate)"});
  for (const Plan& one : plans) {
    rows.push_back({one.tpu + one.gpu, std::to_string(one.replicas), one.fits ? "yes" : "NO",
                    size_text(one.peak_bytes), size_text(one.limit_bytes),
                    size_text(one.parameter_bytes), size_text(one.optimizer_state_bytes),
                    size_text(one.temporary_bytes), std::to_string(one.programs),
                    time_text(one.compile_seconds)});
    if (has_tpu)
      rows.back().insert(rows.back().end(),
                         {count_text(one.flops), time_text(one.estimated_step_seconds)});
  }
  print_table(rows);
  std::cout << '\n';
  if (has_tpu)
    std::cout
        << "The step time is the compiler's estimate for one optimizer step, not a measurement.\n";
  if (has_gpu)
    std::cout << "A GPU's figures are the compiler's, for the device xla with PJRT_DEVICE=CUDA.\n";
}

void print_json(const Json& document) {
  std::cout << document.dump(2, ' ', false, Json::error_handler_t::replace) << '\n';
}

}  // namespace

void print_devices(const std::string& slice, bool json) {
  Listing listing;
  if (slice.empty()) {
    listing = list_this_machine();
  } else {
    for (const DeviceProperties& device : slice_devices(slice))
      listing.devices.push_back({device, {.total = device.memory_bytes}});
  }
  if (json) return print_json(to_document(listing));
  Table rows{{"device", "kind", "TPU", "chip", "core", "coords", "process", "used", "free", "total",
              "peak", "bf16 FLOP/s"}};
  for (const auto& [device, memory] : listing.devices) {
    rows.push_back({device.name.empty() ? "-" : device.name, device.kind,
                    or_dash(device.tpu_version), or_dash(device.chip), or_dash(device.core),
                    device.coords ? Json(*device.coords).dump() : "-", or_dash(device.process),
                    size_text(memory.used), size_text(memory.free), size_text(memory.total),
                    size_text(memory.peak), count_text(device.peak_bf16_flops)});
  }
  print_table(rows);
  if (listing.problem) std::cout << '\n' << listing.source << *listing.problem << '\n';
}

void print_plans(const std::vector<std::string>& slices, const std::vector<std::string>& command,
                 PlanOptions options, bool json) {
  const std::vector<Plan> plans = plan(slices, command, options);
  if (json) {
    Json all;
    for (const Plan& one : plans) all.push_back(to_document(one));
    return print_json({{"plans", all}});
  }
  print_plan_table(plans);
  const Plan& first = plans.front();
  if (first.fallbacks.empty()) std::cout << "No operator would fall back to the CPU.\n";
  for (const auto& [name, count] : first.fallbacks)
    std::cout << name << " would fall back to the CPU (" << count << " a step).\n";
  if (first.host_reads > 0) {
    std::cout << "Reads from the device in a step: " << first.host_reads
              << ". Each gave zero here, which may have changed what the program did.\n";
  }
}

void print_operators(bool json) {
  if (json) return print_json({{"lowered", xla_lowered_operators()}});
  for (const std::string& name : xla_lowered_operators()) std::cout << name << '\n';
}

}  // namespace firesteel::cli
