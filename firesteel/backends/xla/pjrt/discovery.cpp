#include "firesteel/backends/xla/pjrt/discovery.h"

#include <dlfcn.h>
#include <glob.h>

#include <cstdlib>
#include <sstream>
#include <string_view>

#include "firesteel/backends/xla/pjrt/cuda_plugin.h"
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

PluginChoice cuda_choice(files::path plugin) {
  prepare_cuda_environment();
  return {std::move(plugin), cuda_client_options(), "cuda"};
}

// Patterns for glob.
std::vector<files::path> folders_to_search(std::string_view package) {
  std::vector<files::path> patterns{plugin_folder()};
  const std::string home = optional_variable("HOME").value_or("");
  for (const files::path prefix :
       {optional_variable("VIRTUAL_ENV").value_or(""),
        optional_variable("CONDA_PREFIX").value_or(""), home.empty() ? home : home + "/.local",
        std::string("/usr/local"), std::string("/usr")}) {
    if (prefix.empty()) continue;
    patterns.push_back(prefix / "lib/python3*/*-packages" / package);
    patterns.push_back(prefix / "lib");
  }
  std::istringstream folders(optional_variable("LD_LIBRARY_PATH").value_or(""));
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (folder.starts_with('/')) patterns.emplace_back(folder);
  }
  return patterns;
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

std::optional<files::path> find_installed(std::string_view package, std::string_view file) {
  for (const files::path& folder : folders_to_search(package)) {
    glob_t matches{};
    std::optional<files::path> found;
    if (glob((folder / file).c_str(), 0, nullptr, &matches) == 0) found = matches.gl_pathv[0];
    globfree(&matches);
    if (found) return found;
  }
  return std::nullopt;
}

std::string wanted_platform() {
  const auto named = optional_variable("PJRT_DEVICE");
  if (!named) return tpu_chips().empty() ? "cpu" : "tpu";
  if (*named == "CUDA") return "cuda";
  if (*named == "TPU") return "tpu";
  return *named == "CPU" ? "cpu" : "";
}

PluginChoice choose_plugin() {
  if (const auto named = optional_variable("FIRESTEEL_XLA_PLUGIN")) {
    // Whatever its name, it may be libtpu.
    prepare_libtpu_environment();
    if (name_contains(*named, "libtpu")) return {*named, libtpu_client_options(), "tpu"};
    if (name_contains(*named, "cuda")) return cuda_choice(*named);
    if (name_contains(*named, "cpu")) return {*named, cpu_options(), "cpu"};
    return {.path = *named};
  }
  const std::string platform = wanted_platform();
  if (platform == "cpu") return {cpu_plugin_path(), cpu_options(), platform};
  if (platform == "cuda") return cuda_choice(find_cuda_plugin());
  if (platform.empty()) {
    fail("xla", "expected PJRT_DEVICE to be CPU, CUDA or TPU, but got '",
         environment_variable("PJRT_DEVICE"),
         "'. For another platform, set FIRESTEEL_XLA_PLUGIN to its plugin");
  }
  prepare_libtpu_environment();
  return {find_libtpu(), libtpu_client_options(), platform};
}

}  // namespace firesteel::detail::xla::pjrt
