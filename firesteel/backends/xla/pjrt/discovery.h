#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "firesteel/backends/xla/pjrt/client.h"

/// Which plugin to load, decided from the environment and the machine. Nothing here loads one.
namespace firesteel::detail::xla::pjrt {

/// The variable as a whole number of at least 1, if it is set. Throws if it is anything else.
std::optional<int64_t> positive_environment_variable(const char* name);

/// Whether `choose_plugin` would choose libtpu.
bool wants_tpu();

/// Where plugins are installed beside this library.
std::filesystem::path plugin_folder();

std::filesystem::path cpu_plugin_path();

struct PluginChoice {
  std::filesystem::path path;
  NamedValues options;
  bool may_be_tpu = false;
};

/// The first of: FIRESTEEL_XLA_PLUGIN; libtpu, if PJRT_DEVICE is TPU, or unset on a machine with a
/// TPU; the CPU plugin beside this library; the CPU plugin that the build used.
PluginChoice choose_plugin();

}  // namespace firesteel::detail::xla::pjrt
