// Each output, multiplied with the filters, is added to the inputs under its window.

#include "firesteel/backends/cpu/simd/image/convolution.h"
#include "firesteel/backends/cpu/simd/image/indexed_product.h"

namespace FIRESTEEL_SIMD {
namespace {

// The outputs whose window has this tap on one of those inputs.
Range outputs_touching(const Window::Axis& axis, Range inputs, int64_t tap) {
  const auto first_from = [&](int64_t input) {
    return min(axis.out, ceil_div(max(0, input + axis.padding - tap * axis.dilation), axis.stride));
  };
  return {first_from(inputs.begin), first_from(inputs.end)};
}

// The same, for any tap.
Range outputs_touching(const Window::Axis& axis, Range inputs) {
  return {outputs_touching(axis, inputs, axis.size - 1).begin,
          outputs_touching(axis, inputs, 0).end};
}

// Adds the bias of these channels to a dense block, and applies the ReLU.
void finish_pixels(const Convolution& task, const Pixels& block, int64_t pixels, Range channels) {
  if (task.bias == nullptr && !task.relu) return;
  for_each_vector(length(channels), [&, has_relu = task.relu, step = block.pixel](auto at) {
    const Vec bias = task.bias == nullptr ? zeros() : at.load(task.bias + channels.begin);
    float* row = block.data;
    for (int64_t i = 0; i < pixels; ++i, row += step) {
      const Vec sum = at.load(row) + bias;
      at.store(row, has_relu ? relu(sum) : sum);
    }
  });
}

}  // namespace

// A share sums up a block of padded lines of the input, one tap after another.
void scatter_directly(const Convolution& task) {
  const Window& window = task.window;
  const Window::Axis y = window.y;
  const Window::Axis x = window.x;
  const int64_t channels = window.channels / task.groups;
  const int64_t filters = task.filters / task.groups;
  const int64_t depth = taps_of(window) * filters;
  const int64_t spread = y.stride * x.stride;
  const Division division({cycles_of_products(products_of(task)), window.images, y.in, x.in,
                           128 * spread, task.groups, channels, columns_that_fit(depth),
                           12 * spread, 2 + 8 / taps_of(window)});
  const int64_t most_sources =
      division.images * min(y.out, (division.lines + reach(y)) / y.stride + 1) * x.out;
  const Frames from = frames_out(task);
  const Convolution swapped = with_sides_swapped(task);
  const Rooms<float> sources(division.shares, from.has_planes() ? most_sources * filters : 0);
  const Rooms<float> sums(division.shares, division.images * division.lines * padded_size(x) *
                                               min(channels, division.widest));
  const Rooms<float> weights(division.shares, depth * division.widest);
  const Rooms<int32_t> tables(division.shares, filters + 2 * most_sources);
  for_each_share(division.shares, [&](int share) {
    int32_t* const steps = tables[share];
    int32_t* const from_rows = steps + filters;
    int32_t* const to_rows = from_rows + most_sources;
    list_steps(filters, 1, steps);
    division.for_each_part(share, [&](int64_t group, Range part) {
      // The taps of a line are neighbours in memory. Together, a few channels fill more of a
      // vector.
      const int64_t count = length(part);
      const bool joins = x.dilation == 1 && count % kLanes != 0;
      if (joins) {
        store(weights[share] + depth * count, zeros());
        pack_filters(swapped, group, part, {weights[share], count, taps_of(window) * count});
      } else {
        pack_panels(swapped, group, part, weights[share]);
      }
      const Range of_group = shifted({0, filters}, group * filters);
      const Range written = shifted(part, group * channels);
      division.for_each_block(share, [&](const ImageBlock& block, const ImageBlock& next) {
        const ImageBlock read{block.images, outputs_touching(y, block.lines)};
        const Pixels source = from.has_planes() ? dense_pixels(sources[share], read, x.out, filters)
                                                : from.in_place(read, of_group.begin);
        if (from.has_planes()) from.copy_to(source, read, of_group);
        Pixels sum = dense_pixels(sums[share], block, padded_size(x), count);
        const int64_t size = length(block.images) * sum.image;
        fill(sum.data, size, 0);
        BlockFetcher ahead(frames_in(task).region(block, written),
                           from.region({next.images, outputs_touching(y, next.lines)}, of_group),
                           size * depth / (spread * kLanes));
        for (int64_t i = 0; i < y.size; ++i) {
          const ImageBlock lines{block.images, outputs_touching(y, block.lines, i)};
          const int64_t rows = list_pixels(source, lines, x.out, from_rows);
          if (rows == 0) continue;
          list_pixels({nullptr, sum.image, sum.line * y.stride, count * x.stride}, lines, x.out,
                      to_rows);
          const float* const a = source.data + (lines.lines.begin - read.lines.begin) * source.line;
          float* const to = sum.data + sum.line * (lines.lines.begin * y.stride + i * y.dilation -
                                                   y.padding - block.lines.begin);
          for_each_panel(joins ? x.size * count : count, [&](Range panel) {
            const int64_t width = joins ? taps_of(window) * count : whole_vectors(length(panel));
            for (int64_t j = 0; j < (joins ? 1 : x.size); ++j) {
              const int64_t tap = i * x.size + j;
              const int64_t b =
                  joins ? tap * count + panel.begin : panel.begin * depth + tap * filters * width;
              multiply_indexed(
                  {rows, length(panel), filters, a, from_rows, steps, weights[share] + b, width,
                   to + j * x.dilation * count + panel.begin, to_rows, true},
                  &ahead);
            }
          });
        }
        finish_pixels(task, sum, size / count, written);
        sum.data += x.padding * count;
        frames_in(task).copy_from(sum, block, written);
      });
    });
  });
}

}  // namespace FIRESTEEL_SIMD
