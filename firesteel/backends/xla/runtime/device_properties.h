#pragma once

#include <vector>

#include "firesteel/backends/xla/pjrt/description.h"
#include "firesteel/devices/properties.h"

namespace firesteel::detail::xla {

/// The devices as users see them, named xla:0 and so on. Chips are numbered as they first appear.
std::vector<DeviceProperties> to_properties(const std::string& platform,
                                            const std::vector<pjrt::Description>& devices);

}  // namespace firesteel::detail::xla
