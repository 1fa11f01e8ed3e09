#include "firesteel/xla/pjrt/discovery.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <fstream>
#include <string_view>

#include "firesteel/core/error.h"

namespace firesteel::detail::xla::pjrt {
namespace {

namespace files = std::filesystem;

constexpr std::string_view kGooglePciVendor = "0x1ae0";
constexpr auto kTpuPciDevices = std::to_array<std::string_view>(
    {"0x0027", "0x005e", "0x0062", "0x0063", "0x006f", "0x0076", "0x007c", "0x0083"});

std::string first_word(const files::path& file) {
  std::string word;
  std::ifstream(file) >> word;
  return word;
}

bool is_tpu_chip(const files::path& pci_device) {
  return first_word(pci_device / "vendor") == kGooglePciVendor &&
         std::ranges::count(kTpuPciDevices, first_word(pci_device / "device")) > 0;
}

bool name_contains(const files::path& plugin, std::string_view part) {
  return plugin.filename().string().find(part) != std::string::npos;
}

files::path cpu_plugin_path() {
  Dl_info library{};
  if (dladdr(reinterpret_cast<void*>(&cpu_plugin_path), &library) != 0) {
    files::path installed =
        files::path(library.dli_fname).parent_path() / "firesteel" / "xla_cpu_pjrt.so";
    std::error_code ignored;
    if (files::exists(installed, ignored) || std::string_view(FIRESTEEL_XLA_CPU_PLUGIN).empty()) {
      return installed;
    }
  }
  return FIRESTEEL_XLA_CPU_PLUGIN;
}

NamedValues cpu_options() {
  if (const auto count = positive_environment_variable("CPU_NUM_DEVICES")) {
    return {{"cpu_device_count", *count}};
  }
  return {};
}

}  // namespace

std::optional<std::string> environment_variable(const char* name) {
  const char* const value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
  return value != nullptr && *value != '\0' ? std::optional<std::string>(value) : std::nullopt;
}

std::optional<int64_t> positive_environment_variable(const char* name) {
  const auto text = environment_variable(name);
  if (!text) {
    return std::nullopt;
  }
  int64_t value = 0;
  const char* const last = text->data() + text->size();
  const auto [end, error] = std::from_chars(text->data(), last, value);
  if (error != std::errc() || end != last || value < 1) {
    fail("xla", "expected ", name, " to be a whole number of at least 1, but got '", *text, "'");
  }
  return value;
}

bool machine_has_tpu() {
  static const bool found = [] {
    std::error_code ignored;
    const files::directory_iterator devices("/sys/bus/pci/devices", ignored);
    return std::any_of(begin(devices), end(devices), is_tpu_chip);
  }();
  return found;
}

bool wants_tpu() {
  const auto platform = environment_variable("PJRT_DEVICE");
  if (const auto plugin = environment_variable("FIRESTEEL_XLA_PLUGIN")) {
    return platform == "TPU" || name_contains(*plugin, "tpu");
  }
  return platform ? *platform == "TPU" : machine_has_tpu();
}

void prepare_libtpu_environment() {
  // NOLINTBEGIN(concurrency-mt-unsafe): libtpu has no other way to be configured
  setenv("ENABLE_RUNTIME_UPTIME_TELEMETRY", "0", /*replace=*/0);
  if (!machine_has_tpu()) {
    setenv("TPU_SKIP_MDS_QUERY", "1", /*replace=*/1);
    setenv("TPU_WORKER_HOSTNAMES", "localhost", /*replace=*/0);
    setenv("TPU_WORKER_ID", "0", /*replace=*/0);
    setenv("TPU_LOG_DIR", "disabled", /*replace=*/0);
  }
  // NOLINTEND(concurrency-mt-unsafe)
}

PluginChoice choose_plugin() {
  if (const auto named = environment_variable("FIRESTEEL_XLA_PLUGIN")) {
    // Whatever its name, it may be libtpu.
    prepare_libtpu_environment();
    return {*named, name_contains(*named, "cpu") ? cpu_options() : NamedValues()};
  }
  if (wants_tpu()) {
    prepare_libtpu_environment();
    return {environment_variable("TPU_LIBRARY_PATH").value_or("libtpu.so"), {}};
  }
  if (const auto platform = environment_variable("PJRT_DEVICE"); platform && *platform != "CPU") {
    fail("xla", "expected PJRT_DEVICE to be CPU or TPU, but got '", *platform,
         "'. For another platform, set FIRESTEEL_XLA_PLUGIN to its plugin");
  }
  return {cpu_plugin_path(), cpu_options()};
}

}  // namespace firesteel::detail::xla::pjrt
