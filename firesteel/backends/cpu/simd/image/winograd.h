#pragma once

// Each point of the transformed tiles has a matrix product of its own, over the channels.
//
// The transforms mix all values of a tile, so a large one leaves its rounding error in outputs that
// do not depend on it, and an infinity spoils them all. Such results are computed again directly.

#include "firesteel/backends/cpu/simd/image/convolution.h"
#include "firesteel/backends/cpu/simd/image/winograd_transforms.h"

namespace FIRESTEEL_SIMD {

/// A window that stops once for each tile. With a margin of 2 it covers the inputs, and with none
/// the outputs.
inline Window window_of_tiles(const Window& window, int64_t channels, int tile, int margin) {
  const auto along = [&](const Window::Axis& axis) {
    return Window::Axis{margin > 0 ? axis.in : axis.out, ceil_div(axis.out, tile), tile + margin,
                        tile, margin > 0 ? axis.padding : 0};
  };
  return {window.images, whole_vectors(channels), along(window.y), along(window.x)};
}

inline Division divide_tiles(const Convolution& task, const Window& tiles, int64_t most_tiles) {
  const int64_t channels = task.window.channels / task.groups;
  const int64_t rows = tiles.images * outputs_of_image(tiles) + 8;
  return Division({cycles_of_products(rows * taps_of(tiles) * (channels + 8) * task.filters),
                   tiles.images, tiles.y.out, tiles.x.out, most_tiles, task.groups,
                   task.filters / task.groups, channels > 256 ? 32 : max(64, 4096 / channels), 12,
                   8});
}

inline ImageBlock image_of(const ImageBlock& block, int64_t i) { return {{i, i + 1}, block.lines}; }

/// Transforms the tiles of one image, and returns the row after theirs.
template <int kFrom, int kTo, void (*kMap)(const Vec*, Vec*)>
float* map_tiles(const PaddedInputs& inputs, const Pixels& tiles, int64_t height, int64_t width,
                 int64_t channels, float* row, int64_t matrix) {
  const Pixels strides = inputs.strides();
  for (int64_t y = 0; y < height; ++y) {
    for (int64_t x = 0; x < width; ++x, row += whole_vectors(channels)) {
      map_to_matrices<kFrom, kTo, kMap>(tiles.data + y * tiles.line + x * tiles.pixel, strides.line,
                                        strides.pixel, channels, row, matrix);
    }
  }
  return row;
}

/// Whether `total` is finite, and each of the sums has a lane with at least this part of it.
FIRESTEEL_INLINE inline bool none_is_faint(const Vec* sums, int64_t count, float total,
                                           float part) {
  bool is_sound = total < kInfinity;
  for (int64_t i = 0; i < count; ++i) is_sound &= !hn::AllTrue(kFloats, sums[i] < total * part);
  return is_sound;
}

}  // namespace FIRESTEEL_SIMD
