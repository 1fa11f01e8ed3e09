// The gradient of the weight, summed over the transformed tiles.

#include "firesteel/backends/cpu/simd/image/indexed_product.h"
#include "firesteel/backends/cpu/simd/image/weight_sums.h"
#include "firesteel/backends/cpu/simd/image/winograd.h"

namespace FIRESTEEL_SIMD {
namespace {

/// Returns false if a sum is not finite, or if a tap is the small rest of sums that cancel.
template <int kTile>
bool write_taps(const float* products, int64_t matrix, int64_t channels, int64_t filters,
                float* sums, int64_t stride) {
  constexpr int kSide = kTile + 2;
  constexpr float kFaint = 1.F / 1024;
  Vec sizes[9];
  for (Vec& size : sizes) size = zeros();
  Vec total = zeros();
  for (int64_t c = 0; c < channels; ++c, sums += stride, products += whole_vectors(filters)) {
    for (int64_t i = 0; i < filters; i += kLanes) {
      const Partial at{i, min(kLanes, filters - i)};
      Vec size = zeros();
      for (int point = 0; point < kSide * kSide; ++point)
        size += abs(load(products + i + point * matrix));
      total += at.inside(size);
      map_square<kSide, 3, Winograd<kTile>::to_taps>(
          products + i, kSide * matrix, matrix, [&](int y, int x, Vec sum) FIRESTEEL_INLINE {
            sizes[3 * y + x] += at.inside(abs(sum));
            float* const to = sums + (3 * y + x) * channels * stride;
            at.size() == kLanes ? store(to + i, sum) : at.store(to, sum);
          });
    }
  }
  return none_is_faint(sizes, 9, sum_of_lanes(total), kFaint / (kSide * kSide * kLanes));
}

template <int kTile>
bool correlate_tiles(const Convolution& task) {
  using Maps = Winograd<kTile>;
  constexpr int kSide = kTile + 2;
  constexpr int kPoints = kSide * kSide;
  const int64_t channels = task.window.channels / task.groups;
  const Window tiles = window_of_tiles(task.window, channels, kTile, 2);
  const Division division = divide_tiles(task, tiles, channels > 256 ? 32 : 48);
  const int64_t most_tiles = division.images * division.lines * tiles.x.out;
  const int64_t sum_matrix = odd_lines(channels * division.widest);
  const int64_t in_matrix = odd_lines(most_tiles * tiles.channels);
  const int64_t out_matrix = odd_lines(most_tiles * division.widest);
  const PaddedInputs inputs(frames_in(task), tiles, division.shares, 1, division.lines, true);
  const PaddedInputs gradients(
      frames_out(task), window_of_tiles(task.window, division.widest, kTile, 0), division.shares, 1,
      division.lines, task.filters / task.groups % kLanes != 0);
  const WeightSums sums(task, division);
  const Rooms<float> rooms(division.shares, kPoints * (sum_matrix + in_matrix + out_matrix));
  const Rooms<int32_t> tables(division.shares, 2 * channels + most_tiles);
  bool is_sound = true;
  for_each_share(division.shares, [&](int share) {
    float* const products = rooms[share];
    float* const in = products + kPoints * sum_matrix;
    float* const out = in + kPoints * in_matrix;
    int32_t* const steps = tables[share];
    int32_t* const sum_rows = steps + channels;
    int32_t* const in_rows = sum_rows + channels;
    list_steps(channels, 1, steps);
    list_steps(most_tiles, tiles.channels, in_rows);
    division.for_each_part(share, [&](int64_t group, Range part) {
      const int64_t columns = whole_vectors(length(part));
      const Range read = shifted({0, channels}, group * channels);
      const Range filters = shifted(part, group * task.filters / task.groups);
      sums.sum_part(share, group, part, [&](float* sum) {
        list_steps(channels, columns, sum_rows);
        bool has_begun = false;
        division.for_each_block(share, [&](const ImageBlock& block, const ImageBlock& next) {
          const int64_t count = length(block.lines) * tiles.x.out;
          float* in_row = in;
          float* out_row = out;
          for (int64_t i = block.images.begin; i < block.images.end; ++i) {
            in_row = map_tiles<kSide, kSide, Maps::from_inputs>(
                inputs, inputs.read(share, image_of(block, i), read), length(block.lines),
                tiles.x.out, channels, in_row, in_matrix);
            const Pixels gradient = gradients.read(share, image_of(block, i), filters);
            out_row = map_tiles<kTile, kSide, Maps::from_outputs>(
                gradients, gradient, length(block.lines), tiles.x.out, length(part), out_row,
                out_matrix);
            sums.add_to_bias(sum, length(part), {gradient.data, 0, 0, gradients.strides().pixel},
                             count * kTile * kTile);
          }
          BlockFetcher ahead(inputs.region(next, read), gradients.region(next, filters),
                             kPoints * length(block.images) * count * channels * columns / kLanes);
          for (int point = 0; point < kPoints; ++point) {
            for_each_panel(columns, [&](Range panel) {
              multiply_indexed(
                  {channels, length(panel), length(block.images) * count, in + point * in_matrix,
                   steps, in_rows, out + point * out_matrix + panel.begin, columns,
                   products + point * sum_matrix + panel.begin, sum_rows, has_begun},
                  &ahead);
            });
          }
          has_begun = true;
        });
        if (has_begun &&
            !write_taps<kTile>(products, sum_matrix, channels, length(part), sum, sums.stride)) {
          __atomic_store_n(&is_sound, false, __ATOMIC_RELAXED);
        }
      });
    });
  });
  if (is_sound) sums.finish();
  return is_sound;
}

}  // namespace

bool correlate_in_tiles(const Convolution& task, int tile) {
  return tile == 2 ? correlate_tiles<2>(task) : correlate_tiles<4>(task);
}

}  // namespace FIRESTEEL_SIMD
