#include <algorithm>
#include <cmath>

#include "firesteel/backends/xla/ops/support/axis_map.h"
#include "firesteel/backends/xla/ops/support/families.h"

namespace firesteel::detail::xla {
namespace {

using Scale = std::optional<double>;

enum class ResizeFilter : uint8_t {
  nearest,
  nearest_exact,
  linear,
  cubic,
  smooth_linear,
  smooth_cubic
};

// Keys' cubic convolution kernel.
double cubic_kernel(double distance, double a) {
  const double x = std::abs(distance);
  if (x < 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? (((x - 5) * x + 8) * x - 4) * a : 0;
}

// `Real` is the type that the CPU places samples in, which decides ties between neighbours.
template <class Real>
Taps interpolation_taps(ResizeFilter filter, int64_t inputs, int64_t outputs, bool align_corners,
                        Scale given, int64_t output) {
  const auto in = static_cast<Real>(inputs);
  const auto out = static_cast<Real>(outputs);
  const auto at = static_cast<Real>(output);
  const Real half = 0.5;
  const Real scale = align_corners ? (outputs > 1 ? (in - 1) / (out - 1) : 0)
                     : given > 0   ? static_cast<Real>(1 / *given)
                                   : in / out;
  const auto inside = [&](double place) {
    return std::clamp<int64_t>(static_cast<int64_t>(std::floor(place)), 0, inputs - 1);
  };
  const Real center = align_corners ? scale * at : scale * (at + half) - half;
  Taps taps;
  switch (filter) {
    case ResizeFilter::nearest:
      return {{outputs == inputs       ? output
               : outputs == 2 * inputs ? output / 2
                                       : inside(at * scale)}};
    case ResizeFilter::nearest_exact:
      return {{inside((at + half) * scale)}};
    case ResizeFilter::linear: {
      if (outputs == inputs) return {{output}};
      const int64_t left = inside(center);
      const double share = std::clamp<double>(center - static_cast<Real>(left), 0, 1);
      return {{left, 1 - share}, {std::min(left + 1, inputs - 1), share}};
    }
    case ResizeFilter::cubic:
      for (int offset = -1; offset <= 2; ++offset) {
        const double place = std::floor(center) + offset;
        taps.push_back({inside(place), cubic_kernel(center - place, -0.75)});
      }
      return taps;
    default:
      break;
  }
  // Against aliasing, the kernel widens as the image shrinks.
  const double stretch = std::max<double>(scale, 1);
  const double reach = (filter == ResizeFilter::smooth_linear ? 1 : 2) * stretch;
  const double middle = scale * (at + half);
  double total = 0;
  for (int64_t i = inside(middle - reach + 0.5); i <= inside(middle + reach - 0.5); ++i) {
    const double distance = (static_cast<double>(i) + 0.5 - middle) / stretch;
    taps.push_back({i, filter == ResizeFilter::smooth_linear ? std::max(1 - std::abs(distance), 0.0)
                                                             : cubic_kernel(distance, -0.5)});
    total += taps.back().weight;
  }
  for (AxisMap::Tap& tap : taps) tap.weight /= total == 0 ? 1 : total;
  return taps;
}

Lazy interpolate(ResizeFilter filter, const Lazy& x, IntArrayRef input, IntArrayRef output,
                 bool align_corners, const std::vector<Scale>& scales, bool backward) {
  const bool is_nearest = filter <= ResizeFilter::nearest_exact;
  require(x.is_floating() || (is_nearest && x.dtype() == c10::kByte), "a floating dtype");
  require(output.size() == scales.size() && input.size() == scales.size() + 2 &&
              x.rank() == std::ssize(input) && x.size(1) > 0,
          "a batch of images, and a size for each of their dimensions");
  const auto taps = x.dtype() == c10::kDouble && !is_nearest ? interpolation_taps<double>
                                                             : interpolation_taps<float>;
  AxisMaps maps;
  for (size_t i = 0; i < output.size(); ++i) {
    maps.push_back(AxisMap::of(input[i + 2], output[i], [&](int64_t at) {
      return taps(filter, input[i + 2], output[i], align_corners, scales[i], at);
    }));
  }
  return apply_maps(x, maps, backward);
}

template <class... Scales>
void lower_nearest(Lowerings& ops, ResizeFilter filter, const char* name, const char* backward) {
  ops.add(name, [=](Arg x, IntList output, Scales... scales) {
    return interpolate(filter, x, x.shape(), output, false, {scales...}, false);
  });
  ops.add(backward, [=](Arg grad, IntList output, IntList input, Scales... scales) {
    return interpolate(filter, grad, input, output, false, {scales...}, true);
  });
}

template <class... Scales>
void lower_weighted(Lowerings& ops, ResizeFilter filter, const char* name, const char* backward) {
  ops.add(name, [=](Arg x, IntList output, bool align_corners, Scales... scales) {
    return interpolate(filter, x, x.shape(), output, align_corners, {scales...}, false);
  });
  ops.add(backward,
          [=](Arg grad, IntList output, IntList input, bool align_corners, Scales... scales) {
            return interpolate(filter, grad, input, output, align_corners, {scales...}, true);
          });
}

AxisMaps edge_maps(const Lazy& x, IntArrayRef edges, bool reflect) {
  const int64_t count = std::ssize(edges) / 2;
  require(
      (x.rank() == count + 1 || x.rank() == count + 2) && x.size(-count - 1) > 0 && !x.is_bool(),
      "an image or a batch of them");
  AxisMaps maps;
  for (int64_t i = count - 1; i >= 0; --i) {
    const int64_t last = x.size(-1 - i) - 1;
    const int64_t before = edges[2 * i];
    require(!reflect || std::max(before, edges[2 * i + 1]) <= last, "padding less than the size");
    maps.push_back(AxisMap::of(last + 1, last + 1 + before + edges[2 * i + 1], [&](int64_t at) {
      const int64_t place = reflect ? last - std::abs(last - std::abs(at - before)) : at - before;
      return Taps{{std::clamp<int64_t>(place, 0, last)}};
    }));
  }
  return maps;
}

// For each of two dimensions, from an image's positions to (tap of the kernel, window).
struct Patches {
  Patches(IntArrayRef image, IntArrayRef kernel, IntArrayRef dilation, IntArrayRef padding,
          IntArrayRef stride) {
    for (const IntArrayRef list : {image, kernel, dilation, padding, stride})
      require(list.size() == 2, "two of each size");
    for (int i = 0; i < 2; ++i) {
      const int64_t room = image[i] + 2 * padding[i] - dilation[i] * (kernel[i] - 1) - 1;
      require(kernel[i] > 0 && dilation[i] > 0 && stride[i] > 0 && padding[i] >= 0 && room >= 0,
              "a window that fits");
      const int64_t count = room / stride[i] + 1;
      windows.push_back(count);
      maps.push_back(AxisMap::of(image[i], kernel[i] * count, [&](int64_t at) {
        const int64_t place = at / count * dilation[i] + at % count * stride[i] - padding[i];
        return place >= 0 && place < image[i] ? Taps{{place}} : Taps();
      }));
    }
  }

  AxisMaps maps;
  Shape windows;
};

Lazy image_to_columns(Arg x, IntList kernel, IntList dilation, IntList padding, IntList stride) {
  require((x.rank() == 3 || x.rank() == 4) && x.size(-3) > 0 && !x.is_integer(),
          "an image or a batch of them");
  const auto [maps, windows] =
      Patches(x.shape().slice(x.rank() - 2), kernel, dilation, padding, stride);
  const Shape split{x.numel() / (x.size(-2) * x.size(-1)), kernel[0], windows[0], kernel[1],
                    windows[1]};
  Shape shape(x.shape().slice(0, x.rank() - 3));
  shape.append({x.size(-3) * kernel[0] * kernel[1], windows[0] * windows[1]});
  return reshape(transpose(reshape(apply_maps(x, maps), split), 2, 3), shape);
}

Lazy columns_to_image(Arg x, IntList image, IntList kernel, IntList dilation, IntList padding,
                      IntList stride) {
  const auto [maps, windows] = Patches(image, kernel, dilation, padding, stride);
  const int64_t taps = kernel[0] * kernel[1];
  require(x.rank() <= 3 && x.size(-2) > 0 && x.size(-2) % taps == 0 &&
              x.size(-1) == windows[0] * windows[1] && !x.is_integer(),
          "one column for each window");
  const Shape split{x.numel() / (taps * x.size(-1)), kernel[0], kernel[1], windows[0], windows[1]};
  Shape shape(x.shape().slice(0, x.rank() - 2));
  shape.append({x.size(-2) / taps, kernel[0] * windows[0], kernel[1] * windows[1]});
  return apply_maps(reshape(transpose(reshape(x, split), 2, 3), shape), maps, true);
}

Lazy unfold_backward(Arg grad, IntList input, int64_t dim, int64_t size, int64_t step) {
  if (grad.numel() == 0) return zeros(input, grad.dtype());
  if (input.empty()) return reshape(grad, {});
  dim = wrap_dim(dim, std::ssize(input));
  Shape flat(input);
  flat[dim] = grad.size(dim) * size;
  const auto map = AxisMap::of(input[dim], flat[dim],
                               [&](int64_t at) { return Taps{{at / size * step + at % size}}; });
  return map.transposed()
      .apply(to_opmath(reshape(move_dim(grad, -1, dim + 1), flat)), dim)
      .to(grad.dtype());
}

}  // namespace

void lower_resampling(Lowerings& ops) {
#define FIRESTEEL_WITH_BACKWARD(name) name, name "_backward"
  lower_nearest<Scale>(ops, ResizeFilter::nearest, FIRESTEEL_WITH_BACKWARD("upsample_nearest1d"));
  lower_nearest<Scale, Scale>(ops, ResizeFilter::nearest,
                              FIRESTEEL_WITH_BACKWARD("upsample_nearest2d"));
  lower_nearest<Scale, Scale, Scale>(ops, ResizeFilter::nearest,
                                     FIRESTEEL_WITH_BACKWARD("upsample_nearest3d"));
  lower_nearest<Scale>(ops, ResizeFilter::nearest_exact,
                       FIRESTEEL_WITH_BACKWARD("_upsample_nearest_exact1d"));
  lower_nearest<Scale, Scale>(ops, ResizeFilter::nearest_exact,
                              FIRESTEEL_WITH_BACKWARD("_upsample_nearest_exact2d"));
  lower_nearest<Scale, Scale, Scale>(ops, ResizeFilter::nearest_exact,
                                     FIRESTEEL_WITH_BACKWARD("_upsample_nearest_exact3d"));
  lower_weighted<Scale>(ops, ResizeFilter::linear, FIRESTEEL_WITH_BACKWARD("upsample_linear1d"));
  lower_weighted<Scale, Scale>(ops, ResizeFilter::linear,
                               FIRESTEEL_WITH_BACKWARD("upsample_bilinear2d"));
  lower_weighted<Scale, Scale, Scale>(ops, ResizeFilter::linear,
                                      FIRESTEEL_WITH_BACKWARD("upsample_trilinear3d"));
  lower_weighted<Scale, Scale>(ops, ResizeFilter::cubic,
                               FIRESTEEL_WITH_BACKWARD("upsample_bicubic2d"));
  lower_weighted<Scale, Scale>(ops, ResizeFilter::smooth_linear,
                               FIRESTEEL_WITH_BACKWARD("_upsample_bilinear2d_aa"));
  lower_weighted<Scale, Scale>(ops, ResizeFilter::smooth_cubic,
                               FIRESTEEL_WITH_BACKWARD("_upsample_bicubic2d_aa"));

  const auto lower_edges = [&](bool reflect, const char* name, const char* backward) {
    ops.add(name,
            [=](Arg x, IntList edges) { return apply_maps(x, edge_maps(x, edges, reflect)); });
    ops.add(backward, [=](Arg grad, Arg x, IntList edges) {
      return apply_maps(grad, edge_maps(x, edges, reflect), true);
    });
  };
  lower_edges(true, FIRESTEEL_WITH_BACKWARD("reflection_pad1d"));
  lower_edges(true, FIRESTEEL_WITH_BACKWARD("reflection_pad2d"));
  lower_edges(true, FIRESTEEL_WITH_BACKWARD("reflection_pad3d"));
  lower_edges(false, FIRESTEEL_WITH_BACKWARD("replication_pad1d"));
  lower_edges(false, FIRESTEEL_WITH_BACKWARD("replication_pad2d"));
  lower_edges(false, FIRESTEEL_WITH_BACKWARD("replication_pad3d"));
#undef FIRESTEEL_WITH_BACKWARD

  ops.add("im2col", image_to_columns);
  ops.add("col2im", columns_to_image);
  ops.add("unfold_backward", unfold_backward);
}

}  // namespace firesteel::detail::xla
