#include "firesteel/backends/xla/tpu_compiler.h"

#include <charconv>
#include <cmath>
#include <mutex>
#include <regex>

#include "firesteel/backends/xla/pjrt/analysis.h"
#include "firesteel/backends/xla/pjrt/libtpu.h"
#include "firesteel/backends/xla/pjrt/topology.h"
#include "firesteel/backends/xla/runtime/tpu_properties.h"
#include "firesteel/core/error.h"
#include "firesteel/devices/properties.h"

namespace firesteel::detail::xla {
namespace {

// Making one takes a good part of a second, so each is kept.
const pjrt::Topology& topology_of(const Slice& slice) {
  static std::mutex mutex;
  static auto* const made = new std::map<std::string, pjrt::Topology>;
  pjrt::NamedValues options;
  if (slice.chips == 1) options["chips_per_host_bounds"] = std::vector<int64_t>{1, 1, 1};
  if (slice.generation->version == "v4") options["chip_config_name"] = "megacore";
  const std::scoped_lock lock(mutex);
  return made->try_emplace(slice.topology, pjrt::load_tpu_compiler(), slice.topology, options)
      .first->second;
}

// What a program that is too large needs. Only the compiler's message says it.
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

CompiledProgram compile_for(const Slice& slice, const std::string& stablehlo,
                            size_t parameter_count, int replicas) {
  const pjrt::Topology& topology = topology_of(slice);
  std::vector<int> ids;
  for (const pjrt::Description& device : topology.devices()) ids.push_back(device.id);
  ids.resize(replicas);
  pjrt::Owned<PJRT_Executable> program;
  try {
    program = topology.compile(stablehlo, pjrt::CompileOptions::on("tpu", ids, parameter_count));
  } catch (const Error& error) {
    if (const auto needed = needed_bytes(error.what())) return {.bytes = *needed, .fits = false};
    throw;
  }
  const auto memory = pjrt::memory_of(topology.plugin(), program.get());
  if (!memory) fail("plan", "this libtpu does not report a program's memory; upgrade it");
  const pjrt::NamedValues costs = pjrt::costs_of(topology.plugin(), program.get());
  const auto known = [&](const char* name) {
    const auto cost = pjrt::find_value<double>(costs, name);
    return cost >= 0 ? cost : std::nullopt;
  };
  return {.bytes = memory->total(), .flops = known("flops"), .seconds = known("optimal_seconds")};
}

}  // namespace firesteel::detail::xla

std::vector<firesteel::DeviceProperties> firesteel::slice_devices(std::string_view slice) {
  using namespace detail::xla;
  return to_properties("tpu", topology_of(detail::parse_slice(slice)).devices());
}
