#include "firesteel/backends/cpu/simd/image/winograd.h"

#include "firesteel/backends/cpu/simd/image/indexed_product.h"

namespace FIRESTEEL_SIMD {
namespace {

/// Writes the part of a tile that lies inside the image. Returns false if an output is not finite,
/// or if a pixel is so much fainter than the tile's mean that it has lost its digits.
template <int kTile, bool kIsWhole>
__attribute__((noinline)) bool write_tile(const float* products, int64_t matrix, int64_t filters,
                                          const float* bias, bool has_relu, const Pixels out,
                                          int64_t height, int64_t width) {
  constexpr float kFaint = 1.F / 256;
  if constexpr (kIsWhole) height = width = kTile;
  Vec sizes[kTile * kTile];
  for (Vec& size : sizes) size = zeros();
  for_each_vector(filters, [&](auto at) FIRESTEEL_INLINE {
    const Vec addend = bias == nullptr ? zeros() : at.load(bias);
    const Vec floor = broadcast(has_relu ? 0 : -kInfinity);
    map_square<kTile + 2, kTile, Winograd<kTile>::to_outputs>(
        products + at.index, (kTile + 2) * matrix, matrix,
        [&](int y, int x, Vec sum) FIRESTEEL_INLINE {
          if (y >= height || x >= width) return;
          sizes[y * width + x] += abs(sum);
          at.store(out.data + y * out.line + x * out.pixel,
                   zero_if(sum + addend < floor, sum + addend));
        });
  });
  Vec total = zeros();
  for (int64_t i = 0; i < height * width; ++i) total += sizes[i];
  return none_is_faint(sizes, height * width, sum_of_lanes(total),
                       kFaint / static_cast<float>(height * width * min(filters, kLanes)));
}

template <int kTile>
void gather_tiles(const Convolution& task) {
  using Maps = Winograd<kTile>;
  constexpr int kSide = kTile + 2;
  constexpr int kPoints = kSide * kSide;
  const Window& window = task.window;
  const int64_t channels = window.channels / task.groups;
  const Window tiles = window_of_tiles(window, channels, kTile, 2);
  const Division division = divide_tiles(task, tiles, channels > 64 ? 32 : 24);
  const int64_t most_tiles = division.images * division.lines * tiles.x.out;
  const int64_t weight_matrix = odd_lines(channels * division.widest);
  const int64_t matrix = odd_lines(most_tiles * max(tiles.channels, division.widest));
  const PaddedInputs inputs(frames_in(task), tiles, division.shares, 1, division.lines, true);
  const BlockOutputs outputs(frames_out(task), division.shares, division.lines * kTile,
                             division.widest);
  const Rooms<float> taps(division.shares, 9 * channels * division.widest);
  const Rooms<float> weights(division.shares, kPoints * weight_matrix);
  // Each product is written over the inputs of the one before it.
  const Rooms<float> matrices(division.shares, (kPoints + 1) * matrix);
  const Rooms<int32_t> tables(division.shares, 9 * channels + 2 * most_tiles);
  for_each_share(division.shares, [&](int share) {
    int32_t* const patch = tables[share];  // It begins with the channels of one pixel.
    int32_t* const in_rows = patch + 9 * channels;
    int32_t* const out_rows = in_rows + most_tiles;
    const Pixels strides = inputs.strides();
    list_patch(window, strides, channels, patch);
    list_steps(most_tiles, tiles.channels, in_rows);
    division.for_each_part(share, [&](int64_t group, Range part) {
      const int64_t columns = whole_vectors(length(part));
      const Range read = shifted({0, channels}, group * channels);
      const Range filters = shifted(part, group * task.filters / task.groups);
      list_steps(most_tiles, columns, out_rows);
      pack_panels(task, group, part, taps[share]);
      for_each_panel(columns, [&](Range panel) {
        const int64_t size = channels * length(panel);
        map_to_matrices<3, kSide, Maps::from_taps>(
            taps[share] + 9 * channels * panel.begin, 3 * size, size, size,
            weights[share] + channels * panel.begin, weight_matrix);
      });
      const auto redo_tile = [&](const float* in, const Pixels& out, int64_t height,
                                 int64_t width) {
        int32_t from[kTile * kTile];
        int32_t to[kTile * kTile];
        list_pixels(strides, {{0, 1}, {0, height}}, width, from);
        list_pixels(out, {{0, 1}, {0, height}}, width, to);
        for_each_panel(length(part), [&](Range panel) {
          multiply_indexed({height * width, length(panel), 9 * channels, in, from, patch,
                            taps[share] + 9 * channels * panel.begin, whole_vectors(length(panel)),
                            out.data + panel.begin, to, false,
                            bias_from(task, filters.begin + panel.begin), task.relu});
        });
      };
      division.for_each_block(share, [&](const ImageBlock& block, const ImageBlock& next) {
        float* row = matrices[share] + matrix;
        for (int64_t i = block.images.begin; i < block.images.end; ++i) {
          row = map_tiles<kSide, kSide, Maps::from_inputs>(
              inputs, inputs.read(share, image_of(block, i), read), length(block.lines),
              tiles.x.out, channels, row, matrix);
        }
        const Range lines{block.lines.begin * kTile, min(block.lines.end * kTile, window.y.out)};
        const int64_t count = length(block.images) * length(block.lines) * tiles.x.out;
        BlockFetcher ahead(frames_out(task).region({block.images, lines}, filters),
                           inputs.region(next, read),
                           kPoints * count * channels * columns / kLanes);
        for (int point = 0; point < kPoints; ++point) {
          float* const out = matrices[share] + point * matrix;
          for_each_panel(columns, [&](Range panel) {
            multiply_indexed({count, length(panel), channels, out + matrix, in_rows, patch,
                              weights[share] + point * weight_matrix + channels * panel.begin,
                              length(panel), out + panel.begin, out_rows},
                             &ahead);
          });
        }
        row = matrices[share];
        for (int64_t i = block.images.begin; i < block.images.end; ++i) {
          outputs.write(share, {{i, i + 1}, lines}, filters, [&](const Pixels& out) {
            const float* in = nullptr;
            for (int64_t y = 0; y < length(lines); y += kTile) {
              for (int64_t x = 0; x < window.x.out; x += kTile, row += columns) {
                const int64_t height = min(kTile, length(lines) - y);
                const int64_t width = min(kTile, window.x.out - x);
                const Pixels to{out.data + y * out.line + x * out.pixel, 0, out.line, out.pixel};
                const auto write = height * width == kTile * kTile ? write_tile<kTile, true>
                                                                   : write_tile<kTile, false>;
                if (write(row, matrix, length(part), bias_from(task, filters.begin), task.relu, to,
                          height, width))
                  continue;
                if (in == nullptr) in = inputs.read(share, image_of(block, i), read).data;
                redo_tile(in + y * strides.line + x * strides.pixel, to, height, width);
              }
            }
          });
        }
      });
    });
  });
}

}  // namespace

void gather_in_tiles(const Convolution& task, int tile) {
  tile == 2 ? gather_tiles<2>(task) : gather_tiles<4>(task);
}

}  // namespace FIRESTEEL_SIMD
