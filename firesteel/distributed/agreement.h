#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace firesteel::detail {

using Agreement = std::array<int64_t, 4>;

/// The largest of each number over all ranks of the world, of which there must be several. `what`
/// names the place in the program: if a rank is at another, all get an error and none hangs. So
/// each sequence of transfers begins with an agreement.
Agreement agree(std::string_view what, const Agreement& own = {});

}  // namespace firesteel::detail
