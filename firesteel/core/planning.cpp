#include "firesteel/core/planning.h"

#include <cstdlib>

namespace firesteel {

bool is_planning() {
  static const bool planning = std::getenv(detail::kPlanFolderVariable) != nullptr;
  return planning;
}

}  // namespace firesteel
