#include "firesteel/backends/xla/target_compiler.h"

#include <charconv>
#include <chrono>
#include <cmath>
#include <mutex>
#include <regex>

#include "firesteel/backends/xla/gpu/memory_share.h"
#include "firesteel/backends/xla/gpu/models.h"
#include "firesteel/backends/xla/pjrt/analysis.h"
#include "firesteel/backends/xla/pjrt/cuda_plugin.h"
#include "firesteel/backends/xla/pjrt/libtpu.h"
#include "firesteel/backends/xla/pjrt/topology.h"
#include "firesteel/backends/xla/runtime/device_properties.h"
#include "firesteel/backends/xla/tpu/generations.h"
#include "firesteel/core/error.h"
#include "firesteel/devices/properties.h"

namespace firesteel::detail::xla {
namespace {

pjrt::Topology make_topology(std::string_view target) {
  if (names_gpus(target)) {
    const GpuGroup gpus = parse_gpus(target);
    return {
        pjrt::load_gpu_compiler(),
        std::string(target),
        {{"target_config", target_config(*gpus.model)}, {"topology", concat("1x1x", gpus.count)}}};
  }
  const Slice slice = parse_slice(target);
  pjrt::NamedValues options;
  if (slice.chips == 1) options["chips_per_host_bounds"] = std::vector<int64_t>{1, 1, 1};
  if (slice.generation->version == "v4") options["chip_config_name"] = "megacore";
  return {pjrt::load_tpu_compiler(), slice.topology, options};
}

// Making one takes a good part of a second, so each is kept.
const pjrt::Topology& topology_of(std::string_view target) {
  static std::mutex mutex;
  static auto* const made = new std::map<std::string, pjrt::Topology, std::less<>>;
  const std::scoped_lock lock(mutex);
  const auto found = made->find(target);
  return (found != made->end() ? found : made->emplace(target, make_topology(target)).first)
      ->second;
}

// What a program that is too large needs. Only the TPU compiler's message says it.
std::optional<int64_t> needed_bytes(const std::string& message) {
  static const std::regex pattern(
      R"((?:Used |size=|\()([0-9.]+)([KMGTP]?)B?(?: of |\) (?:would )?exceed))");
  std::smatch match;
  if (message.find("out of memory") == std::string::npos ||
      !std::regex_search(message, match, pattern))
    return std::nullopt;
  const size_t steps =
      match[2].length() == 0 ? 0 : std::string_view("KMGTP").find(match.str(2)) + 1;
  double number = 0;
  std::from_chars(std::to_address(match[1].first), std::to_address(match[1].second), number);
  return static_cast<int64_t>(std::ldexp(number, 10 * static_cast<int>(steps)));
}

}  // namespace

std::vector<DeviceProperties> planned_devices(std::string_view target) {
  std::vector<DeviceProperties> devices = slice_devices(target);
  if (!devices.at(0).memory_bytes)
    fail("plan", "this libtpu gives no memory limit for ", target, "; upgrade it");
  if (!names_gpus(target)) return devices;
  topology_of(target);
  const int64_t memory = parse_gpus(target).model->memory_bytes;
  const auto limit = static_cast<int64_t>(gpu_memory_share(memory) * static_cast<double>(memory));
  for (DeviceProperties& device : devices) device.memory_bytes = limit;
  return devices;
}

CompiledProgram compile_for(std::string_view target, const std::string& stablehlo,
                            size_t parameter_count, int replicas) {
  const pjrt::Topology& topology = topology_of(target);
  std::vector<int> ids;
  for (const pjrt::Description& device : topology.devices()) ids.push_back(device.id);
  ids.resize(replicas);
  const auto options = pjrt::CompileOptions::on(names_gpus(target) ? "cuda" : "tpu",
                                                topology.plugin().path(), ids, parameter_count);
  const auto start = std::chrono::steady_clock::now();
  const auto elapsed = [&] {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  pjrt::Owned<PJRT_Executable> program;
  try {
    program = topology.compile(stablehlo, options);
  } catch (const Error& error) {
    const auto needed = needed_bytes(error.what());
    if (!needed) throw;
    return {.bytes = *needed, .fits = false, .compile_seconds = elapsed()};
  }
  const double compile_seconds = elapsed();
  const auto memory = pjrt::memory_of(topology.plugin(), program.get());
  if (!memory) {
    fail("plan", topology.plugin().path().string(),
         " does not report a program's memory; upgrade it");
  }
  const pjrt::NamedValues costs = pjrt::costs_of(topology.plugin(), program.get());
  const auto known = [&](const char* name) {
    const auto cost = pjrt::find_value<double>(costs, name);
    return cost >= 0 ? cost : std::nullopt;
  };
  return {.bytes = memory->total(),
          .flops = known("flops"),
          .seconds = known("optimal_seconds"),
          .compile_seconds = compile_seconds};
}

}  // namespace firesteel::detail::xla

std::vector<firesteel::DeviceProperties> firesteel::slice_devices(std::string_view slice) {
  using namespace detail::xla;
  if (!detail::names_gpus(slice)) return to_properties("tpu", topology_of(slice).devices());
  const detail::GpuGroup gpus = detail::parse_gpus(slice);
  const pjrt::Description each{
      .kind = std::string(gpus.model->kind),
      .attributes = {{"device_memory_bytes_limit", gpus.model->memory_bytes}}};
  return to_properties("cuda", std::vector(gpus.count, each));
}
