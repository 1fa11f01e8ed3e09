#pragma once

#include <optional>

#include "firesteel/formats/hub/hub.h"

namespace firesteel::detail {

/// As `pretrained_file`, for a file that only some models have, once that has given another file of
/// the model. Without the hub, a file that is not cached is taken not to exist.
std::optional<std::filesystem::path> optional_pretrained_file(const std::string& model,
                                                              const std::string& file,
                                                              const HubOptions& options);

}  // namespace firesteel::detail
