#pragma once

#include <functional>
#include <memory>

namespace firesteel::detail {

/// Calls `finish` if the process calls `exit` while the result lives. `exit` destroys no local
/// variable, so this is how a writer in the background gets to finish.
std::shared_ptr<void> finish_at_exit(std::function<void()> finish);

}  // namespace firesteel::detail
