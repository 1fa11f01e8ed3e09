#include "firesteel/backends/xla/pjrt/discovery.h"

#include <dlfcn.h>

#include <cstdlib>
#include <string_view>

#include "firesteel/backends/xla/pjrt/libtpu.h"
#include "firesteel/backends/xla/tpu/host.h"
#include "firesteel/core/error.h"
#include "firesteel/io/number_text.h"
#include "firesteel/io/process/environment.h"

namespace firesteel::detail::xla::pjrt {
namespace {

namespace files = std::filesystem;

bool name_contains(const files::path& plugin, std::string_view part) {
  return plugin.filename().string().find(part) != std::string::npos;
}

NamedValues cpu_options() {
  // Or the plugin prints a line for each program that it partitions.
  setenv("TF_CPP_MIN_LOG_LEVEL", "1", /*replace=*/0);
  if (const auto count = positive_environment_variable("CPU_NUM_DEVICES")) {
    return {{"cpu_device_count", *count}};
  }
  return {};
}

}  // namespace

std::optional<int64_t> positive_environment_variable(const char* name) {
  const auto text = optional_variable(name);
  if (!text) {
    return std::nullopt;
  }
  const int64_t value = parse_number<int64_t>(*text).value_or(0);
  if (value < 1) {
    fail("xla", "expected ", name, " to be a whole number of at least 1, but got '", *text, "'");
  }
  return value;
}

files::path plugin_folder() {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(&plugin_folder), &library);
  return files::path(library.dli_fname).parent_path() / "firesteel";
}

files::path cpu_plugin_path() { return plugin_folder() / "xla_cpu_pjrt.so"; }

bool wants_tpu() {
  const auto platform = optional_variable("PJRT_DEVICE");
  return platform ? *platform == "TPU" : !tpu_chips().empty();
}

PluginChoice choose_plugin() {
  if (const auto named = optional_variable("FIRESTEEL_XLA_PLUGIN")) {
    // Whatever its name, it may be libtpu.
    prepare_libtpu_environment();
    if (name_contains(*named, "libtpu")) return {*named, libtpu_client_options(), true};
    return name_contains(*named, "cpu") ? PluginChoice{*named, cpu_options()}
                                        : PluginChoice{*named, {}, true};
  }
  if (wants_tpu()) {
    prepare_libtpu_environment();
    return {find_libtpu(), libtpu_client_options(), true};
  }
  if (const auto platform = optional_variable("PJRT_DEVICE"); platform && *platform != "CPU") {
    fail("xla", "expected PJRT_DEVICE to be CPU or TPU, but got '", *platform,
         "'. For another platform, set FIRESTEEL_XLA_PLUGIN to its plugin");
  }
  return {cpu_plugin_path(), cpu_options()};
}

}  // namespace firesteel::detail::xla::pjrt
