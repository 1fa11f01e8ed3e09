#include "firesteel/backends/xla/runtime/compiler.h"

#include <ATen/Context.h>

#include <algorithm>
#include <atomic>
#include <fstream>
#include <set>

#include "firesteel/backends/xla/pjrt/discovery.h"
#include "firesteel/backends/xla/runtime/counters.h"
#include "firesteel/backends/xla/runtime/disk_cache.h"
#include "firesteel/backends/xla/runtime/program_text.h"
#include "firesteel/backends/xla/runtime/replicas.h"
#include "firesteel/devices/activity.h"
#include "firesteel/io/process/environment.h"

namespace firesteel::detail::xla {
namespace {

std::atomic<bool> wants_determinism{false};

// The CPU plugin compiles for the processor that it runs on, and a home folder may be shared.
std::string processor_features() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    if (line.starts_with("flags") || line.starts_with("Features")) return line;
  }
  return "";
}

// All that a compiled program depends on, besides its text and options.
Fingerprint compiler_identity() {
  const pjrt::Plugin& plugin = client().plugin();
  std::error_code unknown;
  Fingerprint identity;
  identity.add(concat(client().platform(), '|', client().platform_version(), '|',
                      plugin.api().pjrt_api_version.minor_version, '|',
                      std::filesystem::file_size(plugin.path(), unknown), '|',
                      device_at(0).description.kind, '|', client().devices().size(), '|',
                      optional_variable("XLA_FLAGS").value_or(""), '|',
                      optional_variable("LIBTPU_INIT_ARGS").value_or("")));
  identity.add(client().topology());
  if (client().platform() == "cpu") identity.add(processor_features());
  return identity;
}

std::string operators_of(const Linearization& trace) {
  std::set<std::string_view> names;
  for (const LazyNode* node : trace.nodes) {
    if (node->kind != LazyNode::LazyKind::buffer && *node->source != '\0')
      names.insert(node->source);
  }
  std::string list;
  for (const std::string_view name : names) list += concat(list.empty() ? "" : ", ", name);
  return list;
}

std::optional<pjrt::Executable> load(const DiskCache& cache, const Fingerprint& key) {
  const std::optional<std::string> bytes = cache.load(key);
  if (!bytes) return std::nullopt;
  try {
    const DeviceActivityScope activity(DeviceActivity::load);
    return client().deserialize(*bytes);
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

void note_determinism() {
  if (at::globalContext().deterministicAlgorithms()) wants_determinism = true;
}

bool is_outdated(const LoadedProgram& program) { return program.may_vary && wants_determinism; }

LoadedProgram compile(const Linearization& trace, DeviceIndex device) {
  static const Fingerprint identity = compiler_identity();
  const std::string text = program_text(trace);
  auto options = pjrt::CompileOptions::on(client().platform(), client().plugin().path(),
                                          replicas_of(device, trace.replicas).device_ids,
                                          trace.parameter_count());
  const bool may_vary = is_gpu() && !wants_determinism;
  if (is_gpu() && !may_vary) options.flags["xla_gpu_deterministic_ops"] = true;
  Fingerprint contents;
  contents.add(text);
  Fingerprint key = identity;
  key.add(contents.hex());
  key.add(options.serialize());

  const std::optional<DiskCache> cache = DiskCache::from_environment();
  if (auto loaded = cache ? load(*cache, key) : std::nullopt) {
    ++counters().cache_hits;
    return {*std::move(loaded), contents.low, may_vary};
  }
  try {
    const DeviceActivityScope activity(DeviceActivity::compile);
    pjrt::Executable executable = client().compile(text, options);
    ++counters().compiles;
    if (const auto bytes = cache ? executable.serialize() : std::nullopt) cache->store(key, *bytes);
    return {std::move(executable), contents.low, may_vary};
  } catch (const Error& error) {
    throw Error(concat(error.what(), "\nThe program came from ", operators_of(trace),
                       ". FIRESTEEL_XLA_DUMP=FOLDER writes it out; run the operator at fault on the"
                       " CPU. Tensors that were computed before are intact."));
  }
}

}  // namespace firesteel::detail::xla
