// A convolution is a product of the inputs under each window, the patches, with the filters.

#include "firesteel/backends/cpu/simd/image/convolution.h"
#include "firesteel/backends/cpu/simd/image/indexed_product.h"
#include "firesteel/backends/cpu/simd/image/weight_sums.h"

namespace FIRESTEEL_SIMD {
namespace {

// Over the outputs and the filters.
Division divide_outputs(const Convolution& task, int64_t depth, int64_t most_pixels) {
  const Window& window = task.window;
  const int64_t filters = task.filters / task.groups;
  const int64_t outputs = window.images * outputs_of_image(window);
  return Division(
      {cycles_of_products((outputs + 8) * (depth + 8) * whole_vectors(filters) * task.groups),
       window.images, window.y.out, window.x.out, most_pixels, task.groups, filters,
       columns_that_fit(depth), 12, 2 + 8 / taps_of(window)});
}

PaddedInputs inputs_of_group(const Convolution& task, const Division& division, int shares) {
  Window window = task.window;
  window.channels /= task.groups;
  return {frames_in(task), window, shares, division.images, division.lines};
}

}  // namespace

void gather_directly(const Convolution& task) {
  const Window& window = task.window;
  const int64_t channels = window.channels / task.groups;
  const int64_t depth = taps_of(window) * channels;
  const Division division = divide_outputs(task, depth, depth > 128 ? 256 : 96);
  const int64_t most_lines = division.images * division.lines;
  const int64_t most_pixels = most_lines * window.x.out;
  const PaddedInputs inputs = inputs_of_group(task, division, division.shares);
  const BlockOutputs outputs(frames_out(task), division.shares, most_lines, division.widest);
  const Rooms<float> weights(division.shares, depth * division.widest);
  const Rooms<int32_t> tables(division.shares, depth + 2 * most_pixels);
  for_each_share(division.shares, [&](int share) {
    int32_t* const patch = tables[share];
    int32_t* const in_rows = patch + depth;
    int32_t* const out_rows = in_rows + most_pixels;
    list_patch(window, inputs.strides(), channels, patch);
    division.for_each_part(share, [&](int64_t group, Range part) {
      pack_panels(task, group, part, weights[share]);
      const Range filters = shifted(part, group * task.filters / task.groups);
      division.for_each_block(share, [&](const ImageBlock& block, const ImageBlock& next) {
        const Range read = shifted({0, channels}, group * channels);
        const Pixels in = inputs.read(share, block, read);
        const int64_t pixels = list_pixels(in, block, window.x.out, in_rows);
        BlockFetcher ahead(inputs.region(next, read), frames_out(task).region(next, filters),
                           pixels * depth * ceil_div(length(part), kLanes));
        outputs.write(share, block, filters, [&](const Pixels& out) {
          list_pixels(out, block, window.x.out, out_rows);
          for_each_panel(length(part), [&](Range panel) {
            multiply_indexed({pixels, length(panel), depth, in.data, in_rows, patch,
                              weights[share] + panel.begin * depth, whole_vectors(length(panel)),
                              out.data + panel.begin, out_rows, false,
                              bias_from(task, filters.begin + panel.begin), task.relu},
                             &ahead);
          });
        });
      });
    });
  });
}

// The filters are the rows of the product, and the pixels its columns. The bias is the weight of
// one more channel, which is all ones.
void gather_planes(const Convolution& task) {
  const int64_t channels = task.window.channels / task.groups;
  const int64_t filters = task.filters / task.groups;
  const int64_t depth = channels + (task.bias != nullptr ? 1 : 0);
  const int64_t pixels = outputs_of_image(task.window);
  const Division division({cycles_of_products(products_of(task)), task.window.images,
                           ceil_div(pixels, kLanes), kLanes, channels > 256 ? 128 : 256,
                           task.groups, filters, 4 * columns_that_fit(depth), 12, 6});
  const int64_t weight_row = odd_lines(division.widest);
  const int64_t in_row = odd_lines(division.lines * kLanes);
  const Rooms<float> weights(division.shares, depth * weight_row);
  const Rooms<float> inputs(division.shares, depth * in_row);
  const Rooms<int32_t> tables(division.shares, depth + 2 * division.widest);
  for_each_share(division.shares, [&](int share) {
    int32_t* const weight_rows = tables[share];
    int32_t* const steps = weight_rows + depth;
    int32_t* const planes = steps + division.widest;
    list_steps(depth, weight_row, weight_rows);
    list_steps(division.widest, 1, steps);
    list_steps(division.widest, task.out.channel_stride, planes);
    fill(inputs[share] + channels * in_row, (depth - channels) * in_row, 1);
    division.for_each_part(share, [&](int64_t group, Range part) {
      const int64_t first = group * filters + part.begin;
      pack_filters(task, group, part, {weights[share], 0, weight_row});
      if (task.bias != nullptr)
        __builtin_memcpy(weights[share] + channels * weight_row, task.bias + first,
                         length(part) * sizeof(float));
      division.for_each_block(share, [&](const ImageBlock& block, const ImageBlock& next) {
        const auto region = [&](const Images& images, Range of_planes) {
          const Frames frames{images, pixels, 1};
          return frames.region({next.images, {next.lines.begin * kLanes, next.lines.end * kLanes}},
                               of_planes);
        };
        BlockFetcher ahead(region(task.in, shifted({0, channels}, group * channels)),
                           region(task.out, shifted(part, group * filters)),
                           length(block.images) * length(block.lines) * depth * length(part));
        const Range run{block.lines.begin * kLanes, min(pixels, block.lines.end * kLanes)};
        for (int64_t i = block.images.begin; i < block.images.end; ++i) {
          const float* from = task.in.data + i * task.in.image_stride +
                              group * channels * task.in.channel_stride + run.begin;
          for (int64_t c = 0; c < channels; ++c, from += task.in.channel_stride) {
            float* const to = inputs[share] + c * in_row;
            for_each_vector(length(run), [=](auto at) { store(to + at.index, at.load(from)); });
          }
          float* const out = task.out.data + i * task.out.image_stride +
                             first * task.out.channel_stride + run.begin;
          for_each_panel(length(run), [&](Range panel) {
            multiply_indexed({length(part), length(panel), depth, weights[share], steps,
                              weight_rows, inputs[share] + panel.begin, in_row, out + panel.begin,
                              planes, false, nullptr, task.relu},
                             &ahead);
          });
        }
      });
    });
  });
}

void correlate_directly(const Convolution& task) {
  const Window& window = task.window;
  const int64_t channels = window.channels / task.groups;
  const int64_t rows = task.weight.data == nullptr ? 0 : taps_of(window) * channels;
  const Division division = divide_outputs(task, rows, rows > 128 ? 256 : 96);
  const int64_t most_pixels = division.images * division.lines * window.x.out;
  const int64_t width = odd_lines(division.widest);
  // The product can read planes where they lie, since it runs along their pixels.
  const bool reads_planes = is_pointwise(window) && frames_in(task).has_planes();
  const PaddedInputs inputs =
      inputs_of_group(task, division, reads_planes || rows == 0 ? 0 : division.shares);
  const WeightSums sums(task, division);
  const Rooms<float> gradients(division.shares, most_pixels * width);
  const Rooms<int32_t> tables(division.shares, 2 * rows + most_pixels);
  for_each_share(division.shares, [&](int share) {
    int32_t* const patch = tables[share];
    int32_t* const sum_rows = patch + rows;
    int32_t* const windows = sum_rows + rows;
    if (reads_planes) {
      list_steps(rows, task.in.channel_stride, patch);
    } else if (rows > 0) {
      list_patch(window, inputs.strides(), channels, patch);
    }
    list_steps(rows, sums.stride, sum_rows);
    division.for_each_part(share, [&](int64_t group, Range part) {
      const Range filters = shifted(part, group * task.filters / task.groups);
      sums.sum_part(share, group, part, [&](float* sum) {
        if (length(part) % kLanes != 0) fill(gradients[share], most_pixels * width, 0);
        division.for_each_block(share, [&](const ImageBlock& block, const ImageBlock& next) {
          const int64_t pixels = length(block.images) * length(block.lines) * window.x.out;
          const Pixels gradient = dense_pixels(gradients[share], block, window.x.out, width);
          frames_out(task).copy_to(gradient, block, filters);
          sums.add_to_bias(sum, length(part), gradient, pixels);
          if (rows == 0) return;
          const Range read = shifted({0, channels}, group * channels);
          const Pixels in = reads_planes ? frames_in(task).in_place(block, read.begin)
                                         : inputs.read(share, block, read);
          list_pixels(in, block, window.x.out, windows);
          BlockFetcher ahead(frames_out(task).region(next, filters), inputs.region(next, read),
                             pixels * rows * ceil_div(length(part), kLanes));
          for_each_panel(length(part), [&](Range panel) {
            multiply_indexed(
                {rows, length(panel), pixels, in.data, patch, windows, gradient.data + panel.begin,
                 width, sum + panel.begin, sum_rows, true},
                &ahead);
          });
        });
      });
    });
  });
  sums.finish();
}

}  // namespace FIRESTEEL_SIMD
