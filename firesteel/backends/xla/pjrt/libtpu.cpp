#include "firesteel/backends/xla/pjrt/libtpu.h"

#include <glob.h>

#include <sstream>

#include "firesteel/backends/xla/pjrt/discovery.h"
#include "firesteel/backends/xla/tpu/host.h"
#include "firesteel/core/error.h"
#include "firesteel/io/process/environment.h"

namespace firesteel::detail::xla::pjrt {
namespace {

constexpr std::string_view kHowToGetLibtpu =
    "Install it with `pip install --no-deps --target DIR libtpu`, and set "
    "TPU_LIBRARY_PATH=DIR/libtpu/libtpu.so";

std::vector<std::filesystem::path> libtpu_patterns() {
  std::vector<std::filesystem::path> patterns{plugin_folder() / "libtpu.so"};
  const std::string home = optional_variable("HOME").value_or("");
  for (const std::filesystem::path prefix :
       {optional_variable("VIRTUAL_ENV").value_or(""),
        optional_variable("CONDA_PREFIX").value_or(""), home.empty() ? home : home + "/.local",
        std::string("/usr/local"), std::string("/usr")}) {
    if (prefix.empty()) continue;
    patterns.push_back(prefix / "lib/python3*/*-packages/libtpu/libtpu.so");
    patterns.push_back(prefix / "lib/libtpu.so");
  }
  std::istringstream folders(optional_variable("LD_LIBRARY_PATH").value_or(""));
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (folder.starts_with('/')) patterns.emplace_back(folder + "/libtpu.so");
  }
  return patterns;
}

void set_default(const char* name, const char* value) { setenv(name, value, /*replace=*/0); }

}  // namespace

std::filesystem::path find_libtpu() {
  if (const auto named = optional_variable("TPU_LIBRARY_PATH")) {
    if (std::error_code ignored; std::filesystem::is_regular_file(*named, ignored)) return *named;
    fail("xla", "libtpu is not at TPU_LIBRARY_PATH, '", *named, "'. ", kHowToGetLibtpu);
  }
  for (const std::filesystem::path& pattern : libtpu_patterns()) {
    glob_t matches{};
    std::string found = glob(pattern.c_str(), 0, nullptr, &matches) == 0 ? matches.gl_pathv[0] : "";
    globfree(&matches);
    if (!found.empty()) return found;
  }
  fail("xla", "libtpu, the TPU's runtime and compiler, was not found. ", kHowToGetLibtpu);
}

void prepare_libtpu_environment() {
  set_default("ENABLE_RUNTIME_UPTIME_TELEMETRY", "0");
  set_default("GRPC_VERBOSITY", "ERROR");
  set_default("TPU_ML_PLATFORM", "Firesteel");
  set_default("TPU_ML_PLATFORM_VERSION", FIRESTEEL_VERSION);
  if (has_real_tpu()) return;
  setenv("TPU_SKIP_MDS_QUERY", "1", /*replace=*/1);
  set_default("TPU_WORKER_HOSTNAMES", "localhost");
  set_default("TPU_WORKER_ID", "0");
  set_default("TPU_ACCELERATOR_TYPE", "v5litepod-4");
  set_default("TPU_LOG_DIR", "disabled");
}

NamedValues libtpu_client_options() {
  // PyTorch/XLA's value. Firesteel itself queues no more than two.
  constexpr int64_t kProgramsInFlight = 32;
  return {{"ml_framework_name", "Firesteel"},
          {"ml_framework_version", FIRESTEEL_VERSION},
          {"max_inflight_computations", kProgramsInFlight}};
}

const Plugin& load_tpu_compiler() {
  const std::filesystem::path path = find_libtpu();
  prepare_libtpu_environment();
  set_default("ALLOW_MULTIPLE_LIBTPU_LOAD", "1");
  return Plugin::load(path);
}

}  // namespace firesteel::detail::xla::pjrt
