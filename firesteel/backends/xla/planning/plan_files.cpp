#include "firesteel/backends/xla/planning/plan_files.h"

#include <fstream>
#include <nlohmann/json.hpp>

#include "firesteel/core/error.h"
#include "firesteel/io/durable_file.h"

namespace firesteel::detail {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PlannedStep::Program, stablehlo, parameter_count, replicas,
                                   other_live_bytes, runs)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PlannedStep, number, programs, parameter_bytes, state_bytes,
                                   host_reads, fallbacks)

namespace {

// Calls `visit(name, field)` on each field that may be empty.
template <class Properties, class Visit>
void for_each_optional(Properties& device, const Visit& visit) {
  visit("tpu_version", device.tpu_version);
  visit("chip", device.chip);
  visit("core", device.core);
  visit("coords", device.coords);
  visit("process", device.process);
  visit("cores_per_chip", device.cores_per_chip);
  visit("memory_bytes", device.memory_bytes);
  visit("peak_bf16_flops", device.peak_bf16_flops);
}

}  // namespace

void write_planned_devices(const std::filesystem::path& folder,
                           const std::vector<DeviceProperties>& devices) {
  nlohmann::json all;
  for (const DeviceProperties& device : devices) {
    nlohmann::json one{{"name", device.name}, {"platform", device.platform}, {"kind", device.kind}};
    for_each_optional(device, [&](const char* name, const auto& field) {
      if (field) one[name] = *field;
    });
    all.push_back(std::move(one));
  }
  write_file_atomically(folder / "devices.json", all.dump());
}

std::vector<DeviceProperties> read_planned_devices(const std::filesystem::path& folder) {
  std::ifstream file(folder / "devices.json");
  if (!file)
    fail("plan", "expected the planner's files in ", folder,
         "; run the program with `firesteel plan`");
  std::vector<DeviceProperties> devices;
  for (const nlohmann::json& one : nlohmann::json::parse(file)) {
    devices.push_back(
        {.name = one.at("name"), .platform = one.at("platform"), .kind = one.at("kind")});
    for_each_optional(devices.back(), [&](const char* name, auto& field) {
      if (one.contains(name)) one[name].get_to(field.emplace());
    });
  }
  return devices;
}

void write_planned_step(const std::filesystem::path& folder, const PlannedStep& step) {
  write_file_atomically(folder / "step.json", nlohmann::json(step).dump());
}

std::optional<PlannedStep> read_planned_step(const std::filesystem::path& folder) {
  std::ifstream file(folder / "step.json");
  if (!file) return std::nullopt;
  return nlohmann::json::parse(file).get<PlannedStep>();
}

}  // namespace firesteel::detail
