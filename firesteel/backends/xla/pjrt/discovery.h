#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "firesteel/backends/xla/pjrt/client.h"

/// Which plugin to load, decided from the environment and the machine. Nothing here loads one.
namespace firesteel::detail::xla::pjrt {

/// The variable as a whole number of at least 1, if it is set. Throws if it is anything else.
std::optional<int64_t> positive_environment_variable(const char* name);

/// "cpu", "cuda" or "tpu": what PJRT_DEVICE names, or else "tpu" on a machine with one. Empty if it
/// names another.
std::string wanted_platform();

/// Where plugins are installed beside this library.
std::filesystem::path plugin_folder();

std::filesystem::path cpu_plugin_path();

/// The first `file` beside this library, in the folder `package` of a Python installation, or on
/// the loader's path.
std::optional<std::filesystem::path> find_installed(std::string_view package,
                                                    std::string_view file);

struct PluginChoice {
  std::filesystem::path path;
  NamedValues options;
  std::string platform;  ///< As far as the file's name or the environment tells; else empty.
};

/// FIRESTEEL_XLA_PLUGIN, or else the plugin of `wanted_platform()`.
PluginChoice choose_plugin();

}  // namespace firesteel::detail::xla::pjrt
