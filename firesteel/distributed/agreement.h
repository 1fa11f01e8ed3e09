#pragma once

// How the processes of a job come to one decision. They are the ranks of a launcher, or the hosts
// of a TPU slice.

#include <array>
#include <cstdint>
#include <string_view>

#include "firesteel/core/value.h"

namespace firesteel::detail {

using Agreement = std::array<int64_t, 4>;

/// Whether there are other ranks or hosts, and this thread is in no LocalScope.
bool has_partners();

/// The largest of each number over all processes, of which there must be several. `what` names the
/// place in the program: if one is at another, all get an error and none hangs. So each sequence of
/// transfers begins with an agreement.
Agreement agree(std::string_view what, const Agreement& own = {});

/// The main process's `value`, with its tensors on the CPU in the others. With no partners,
/// `value`.
Value value_of_main(const Value& value, std::string_view what);

}  // namespace firesteel::detail
