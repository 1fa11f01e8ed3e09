// Chooses the way to convolve, from the shapes alone.

#include "firesteel/backends/cpu/simd/image/convolution.h"

namespace FIRESTEEL_SIMD {
namespace {

bool is_depthwise(const Convolution& task) {
  return task.groups > 1 && task.groups == task.filters && task.groups == task.window.channels;
}

bool can_turn(const Window& window) {
  const auto can = [](const Window::Axis& axis) {
    return axis.stride == 1 && axis.padding < reach(axis);
  };
  return can(window.y) && can(window.x);
}

// With strides of 1, to gather is to scatter from the other side, with the taps in reverse.
Convolution turned(const Convolution& task) {
  const auto turn = [](const Window::Axis& axis) {
    return Window::Axis{axis.out,     axis.in, axis.size, 1, reach(axis) - 1 - axis.padding,
                        axis.dilation};
  };
  Convolution result = with_sides_swapped(task);
  result.window.y = turn(task.window.y);
  result.window.x = turn(task.window.x);
  result.weight.is_flipped = !task.weight.is_flipped;
  return result;
}

// The side of the tiles with which Winograd's way takes the fewest cycles, or 0 for the direct way.
int best_tile(const Convolution& task) {
  const Window& window = task.window;
  const auto suits = [](const Window::Axis& axis) {
    return axis.size == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  const int64_t channels = window.channels / task.groups;
  const int64_t filters = task.filters / task.groups;
  if (!suits(window.y) || !suits(window.x) || channels < 8 || filters < 8) return 0;
  const int64_t product = cycles_of_products(channels * whole_vectors(filters));
  const int64_t transforms =
      4 * (ceil_div(channels, kLanes) * ceil_div(filters, 64) + ceil_div(filters, kLanes));
  int best = 0;
  int64_t least = window.images * outputs_of_image(window) * 9 * product;
  for (int tile = 2; tile <= 4; tile += 2) {
    const int64_t tiles =
        window.images * ceil_div(window.y.out, tile) * ceil_div(window.x.out, tile);
    // To transform the weight costs as much as several tiles.
    const int64_t cycles =
        (tile + 2) * (tile + 2) * ((tiles + 8) * product * 9 / 8 + tiles * transforms);
    if (cycles >= least) continue;
    least = cycles;
    best = tile;
  }
  return best;
}

// A few channels fill little of a vector. Scattering puts those of a line of taps side by side, so
// for them an image one pixel wide is better read as one line.
Convolution for_scattering(const Convolution& task) {
  Convolution result = task;
  const Window::Axis& x = task.window.x;
  if (x.in == 1 && x.size == 1 && x.padding == 0 && task.window.channels < kLanes * task.groups) {
    result.window.y = x;
    result.window.x = task.window.y;
  }
  return result;
}

bool scatters_faster(const Convolution& task) {
  const int64_t channels = task.window.channels / task.groups;
  const Window::Axis& x = task.window.x;
  return x.dilation == 1 && task.filters / task.groups >= 16 &&
         2 * whole_vectors(x.size * channels) <= x.size * whole_vectors(channels);
}

// Then vectors along the pixels save turning the planes into channels-last blocks and back.
bool has_long_planes(const Convolution& task) {
  const int64_t pixels = outputs_of_image(task.window);
  return is_pointwise(task.window) && task.in.pixel_stride == 1 && task.out.pixel_stride == 1 &&
         pixels >= 2 * kLanes && 6 * whole_vectors(pixels) <= 7 * pixels;
}

bool has_finite_weight(const Convolution& task) {
  const int64_t size = task.filters * task.window.channels / task.groups * taps_of(task.window);
  return sum_over(size, [&](auto at) { return abs(at.load(task.weight.data)); }) < kInfinity;
}

}  // namespace

void convolve(const Convolution& task) {
  if (is_depthwise(task)) return gather_depthwise(task);
  if (const int tile = best_tile(task)) return gather_in_tiles(task, tile);
  if (has_long_planes(task)) return gather_planes(task);
  if (can_turn(task.window)) {
    const Convolution reverse = for_scattering(turned(task));
    if (scatters_faster(reverse)) return scatter_directly(reverse);
  }
  gather_directly(task);
}

void convolve_transposed(const Convolution& task) {
  const Window& window = task.window;
  // Turned, it has a window for each input. If those are far more, most taps would be padding.
  const bool grows_little = 4 * window.y.in * window.x.in <= 5 * outputs_of_image(window);
  if (can_turn(window) && (grows_little || is_depthwise(task) || best_tile(turned(task)) != 0)) {
    return convolve(turned(task));
  }
  is_depthwise(task) ? scatter_depthwise(task) : scatter_directly(for_scattering(task));
}

void find_weight_gradient(const Convolution& task) {
  if (task.weight.data == nullptr) return correlate_directly(task);
  if (is_depthwise(task)) return correlate_depthwise(task);
  if (const int tile = best_tile(task); tile != 0 && correlate_in_tiles(task, tile)) return;
  if (can_turn(task.window) && 5 * products_of(turned(task)) < 4 * products_of(task)) {
    Convolution weight = turned(task);
    weight.bias = nullptr;
    correlate_directly(weight);
    // It has multiplied inputs with the padding, which makes NaN of an infinite one.
    if (has_finite_weight(task)) {
      Convolution bias = task;
      bias.weight.data = nullptr;
      if (task.bias != nullptr) correlate_directly(bias);
      return;
    }
  }
  correlate_directly(task);
}

}  // namespace FIRESTEEL_SIMD
