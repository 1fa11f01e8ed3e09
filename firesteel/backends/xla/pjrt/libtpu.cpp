#include "firesteel/backends/xla/pjrt/libtpu.h"

#include "firesteel/backends/xla/pjrt/discovery.h"
#include "firesteel/backends/xla/tpu/host.h"
#include "firesteel/core/error.h"
#include "firesteel/io/process/environment.h"

namespace firesteel::detail::xla::pjrt {
namespace {

constexpr std::string_view kHowToGetLibtpu =
    "Install it with `pip install --no-deps --target DIR libtpu`, and set "
    "TPU_LIBRARY_PATH=DIR/libtpu/libtpu.so";

void set_default(const char* name, const char* value) { setenv(name, value, /*replace=*/0); }

}  // namespace

std::filesystem::path find_libtpu() {
  if (const auto named = optional_variable("TPU_LIBRARY_PATH")) {
    if (std::error_code ignored; std::filesystem::is_regular_file(*named, ignored)) return *named;
    fail("xla", "libtpu is not at TPU_LIBRARY_PATH, '", *named, "'. ", kHowToGetLibtpu);
  }
  if (auto found = find_installed("libtpu", "libtpu.so")) return *std::move(found);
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
