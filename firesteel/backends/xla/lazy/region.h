#pragma once

#include <c10/util/FunctionRef.h>

#include "firesteel/backends/xla/lazy/value.h"

namespace firesteel::detail::xla {

using RegionBody = c10::function_ref<Values(const Values& arguments)>;

/// Records `body` as a region with arguments of these types. The body of a loop may use Values
/// from outside; XLA lets other regions use only their arguments and constants.
Region region(const std::vector<Type>& arguments, RegionBody body);

}  // namespace firesteel::detail::xla
