#pragma once

#include <c10/util/FunctionRef.h>

#include "firesteel/backends/xla/lazy/lazy.h"

namespace firesteel::detail::xla {

using RegionBody = c10::function_ref<Lazies(const Lazies& arguments)>;

/// Records `body` as a region with arguments of these types. The body of a loop may use Lazies
/// from outside; XLA lets other regions use only their arguments and constants.
LazyRegion region(const std::vector<LazyType>& arguments, RegionBody body);

}  // namespace firesteel::detail::xla
