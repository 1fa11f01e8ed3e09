#include "firesteel/backends/xla/tpu/generations.h"

#include <algorithm>
#include <bit>

#include "firesteel/core/error.h"
#include "firesteel/io/number_text.h"

namespace firesteel::detail {
namespace {

constexpr int64_t kMostChips = 9216;
constexpr int64_t kCubeSide = 4;
constexpr int64_t kCubeChips = 64;

// The most even grid. Beyond one cube, three-dimensional slices are made of whole cubes.
std::string grid_of(int64_t chips, int axes) {
  if (axes == 3 && chips % kCubeChips == 0) {
    const int64_t cubes = chips / kCubeChips;
    std::array<int64_t, 3> best{1, 1, cubes};
    for (int64_t x = 1; x * x * x <= cubes; ++x) {
      for (int64_t y = x; x * y * y <= cubes; ++y) {
        if (cubes % (x * y) == 0 && cubes / (x * y) <= best[2]) best = {x, y, cubes / (x * y)};
      }
    }
    return concat(best[0] * kCubeSide, 'x', best[1] * kCubeSide, 'x', best[2] * kCubeSide);
  }
  if (!std::has_single_bit<uint64_t>(chips) || chips == 2) return "";
  if (axes == 3 && chips <= 4) return chips == 1 ? "1x1x1" : "2x2x1";
  const int doublings = std::countr_zero<uint64_t>(chips);
  std::string grid;
  for (int axis = 0; axis < axes; ++axis)
    grid += concat(axis == 0 ? "" : "x", 1 << ((doublings + axis) / axes));
  return grid;
}

}  // namespace

const TpuGeneration* generation_of_kind(std::string_view kind) {
  // Other releases of libtpu spell a kind with its version.
  const auto* const found = std::ranges::find_if(kTpuGenerations, [&](const TpuGeneration& known) {
    return kind == known.kind || kind == concat("TPU ", known.version);
  });
  return found == kTpuGenerations.end() ? nullptr : found;
}

Slice parse_slice(std::string_view text) {
  const size_t dash = std::min(text.find('-'), text.size());
  const std::string_view name = text.substr(0, dash) == "v5litepod" ? "v5e" : text.substr(0, dash);
  const auto* const generation =
      std::ranges::find_if(kTpuGenerations, [&](const TpuGeneration& known) {
        return !known.topology.empty() && (name == known.topology || name == known.version);
      });
  const std::string_view digits = text.substr(std::min(dash + 1, text.size()));
  const int64_t units = parse_number<int64_t>(digits).value_or(0);
  if (generation == kTpuGenerations.end() || units < 1) {
    fail(
        "TPU slice",
        "expected one such as v2-8, v3-8, v4-8, v5e-4, v5litepod-4, v5p-8, v6e-1 or tpu7x-8, got '",
        text, "'");
  }
  const int64_t each = generation->slice_units_per_chip;
  const int64_t chips = units / each;
  const std::string grid =
      units % each == 0 && chips <= kMostChips ? grid_of(chips, generation->axes) : "";
  if (grid.empty()) {
    fail("TPU slice", "expected a size that ", generation->version, " comes in, such as ", 4 * each,
         ", ", 8 * each, " or ", 16 * each, each == 2 ? " cores" : " chips", ", got '", text, "'");
  }
  return {generation, chips, concat(generation->topology, ':', grid)};
}

}  // namespace firesteel::detail
