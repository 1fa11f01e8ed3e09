#pragma once

#include <filesystem>
#include <optional>

#include "firesteel/backends/xla/pjrt/description.h"

/// Finding XLA's CUDA plugin, and what it wants before and while it starts.
namespace firesteel::detail::xla::pjrt {

/// FIRESTEEL_XLA_CUDA_PLUGIN, or else the first that `find_installed` finds. Throws, with the
/// command that installs it, if there is none.
std::filesystem::path find_cuda_plugin();

/// The folder of NVIDIA's wheels beside `plugin`, if it has the assembler. Without it the plugin
/// looks for a CUDA toolkit, which may be of another version.
std::optional<std::filesystem::path> cuda_tools_beside(const std::filesystem::path& plugin);

void prepare_cuda_environment();

NamedValues cuda_client_options();

/// Loads the plugin to compile for GPUs. It needs no GPU and no driver.
const Plugin& load_gpu_compiler();

}  // namespace firesteel::detail::xla::pjrt
