#pragma once

#include "firesteel/core/api.h"

namespace firesteel {

/// Whether `firesteel plan` is running this program. Its steps are then recorded and not run, reads
/// from the device give zero, and Firesteel neither resumes nor writes a checkpoint or a log.
FIRESTEEL_API bool is_planning();

namespace detail {

/// Names the folder through which the planner and the planned program talk.
inline constexpr const char* kPlanFolderVariable = "FIRESTEEL_PLAN_FOLDER";

}  // namespace detail
}  // namespace firesteel
