#pragma once

#include <filesystem>

#include "firesteel/backends/xla/pjrt/description.h"

/// Finding libtpu, and what it wants before and while it starts.
namespace firesteel::detail::xla::pjrt {

/// TPU_LIBRARY_PATH, or else the first that `find_installed` finds. Throws, with the command that
/// installs it, if there is none.
std::filesystem::path find_libtpu();

/// With no TPU, this also keeps libtpu from asking the cloud's metadata server.
void prepare_libtpu_environment();

NamedValues libtpu_client_options();

/// Loads libtpu to describe topologies and compile for them. It takes no chip and no lock.
const Plugin& load_tpu_compiler();

}  // namespace firesteel::detail::xla::pjrt
