#pragma once

#include <filesystem>

namespace firesteel::detail::xla {

/// Makes the XLA device one that runs nothing. Its devices are those that the planner has listed in
/// `folder`, and it writes there the programs of each optimizer step. Call it while the library
/// loads.
void install_planning_driver(const std::filesystem::path& folder);

}  // namespace firesteel::detail::xla
