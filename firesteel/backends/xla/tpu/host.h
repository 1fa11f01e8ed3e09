#pragma once

#include <optional>
#include <vector>

#include "firesteel/backends/xla/tpu/generations.h"

/// What Linux tells of this machine's TPU, with no libtpu. Tests point FIRESTEEL_TEST_ROOT at a
/// folder that stands for the root of the file system.
namespace firesteel::detail {

/// One entry for each chip on the PCI bus.
FIRESTEEL_API std::vector<const TpuGeneration*> tpu_chips();

/// Whether the real bus has a chip, whatever a test pretends.
bool has_real_tpu();

/// Another process that holds libtpu's lock, or has a chip open.
FIRESTEEL_API std::optional<int> tpu_holder();

}  // namespace firesteel::detail
