#include "firesteel/backends/xla/ops/support/families.h"
#include "firesteel/backends/xla/ops/support/positions.h"

namespace firesteel::detail::xla {
namespace {

enum GridInterpolation : uint8_t { kGridLinear, kGridNearest, kGridCubic };
enum GridPadding : uint8_t { kGridZeros, kGridBorder, kGridReflection };

// A number and its derivative by a grid coordinate.
struct Sloped {
  Lazy value;
  Lazy slope;
};

// A pixel that contributes to each sample, all as `[batch, 1, sample]`.
struct Corner {
  Lazy position;
  Lazy is_inside;
  Lazy weight;
  Lazies slopes;  // Of the weight, by each coordinate.
};

struct GridSampler {
  int64_t interpolation;
  int64_t padding;
  bool align_corners;

  Sloped bring_inside(Sloped place, int64_t size) const {
    if (padding == kGridZeros) return place;
    const auto span = static_cast<double>(align_corners ? size - 1 : size);
    if (padding == kGridReflection && span > 0) {
      const double edge = align_corners ? 0 : -0.5;
      const Lazy distance = abs(place.value - edge);
      const Lazy is_flipped = floor(distance / span) % 2 != 0;
      place = {where(is_flipped, span - distance % span, distance % span) + edge,
               where(is_flipped ^ (place.value < edge), -place.slope, place.slope)};
    }
    return {clamp(place.value, 0, size - 1),
            where((place.value <= 0) | (place.value >= size - 1), 0, place.slope)};
  }

  // The pixels along one dimension, with their weights.
  std::vector<std::pair<Lazy, Sloped>> neighbours(const Lazy& coordinate, int64_t size) const {
    const double scale = static_cast<double>(align_corners ? size - 1 : size) / 2;
    Sloped place{(coordinate + 1) * scale - (align_corners ? 0 : 0.5),
                 full_like(coordinate, scale)};
    if (interpolation != kGridCubic) place = bring_inside(place, size);
    const Lazy left = floor(place.value);
    const Lazy t = place.value - left;
    if (interpolation == kGridNearest)
      return {{round_to_even(place.value), {full_like(t, 1), zeros_like(t)}}};
    if (interpolation == kGridLinear)
      return {{left, {1 - t, -place.slope}}, {left + 1, {t, place.slope}}};
    constexpr double kA = -0.75;
    std::vector<std::pair<Lazy, Sloped>> all;
    for (int offset = -1; offset <= 2; ++offset) {
      const Lazy x = offset <= 0 ? t - offset : offset - t;
      const Sloped weight =
          offset == 0 || offset == 1
              ? Sloped{((kA + 2) * x - (kA + 3)) * x * x + 1, (3 * (kA + 2) * x - 2 * (kA + 3)) * x}
              : Sloped{(((x - 5) * x + 8) * x - 4) * kA, ((3 * x - 10) * x + 8) * kA};
      all.emplace_back(bring_inside({left + offset, place.slope}, size).value,
                       Sloped{weight.value, weight.slope * (offset <= 0 ? scale : -scale)});
    }
    return all;
  }

  std::vector<Corner> corners(const Lazy& x, const Lazy& grid) const {
    const int64_t axes = x.rank() - 2;
    require(grid.dtype() == x.dtype() && grid.rank() == x.rank() && axes >= 2 &&
                grid.size(0) == x.size(0) && grid.size(-1) == axes && x.numel() > 0 &&
                grid.numel() > 0 && (axes == 2 || interpolation != kGridCubic),
            "a grid with one coordinate for each dimension");
    const Lazy points = reshape(widen(grid), {x.size(0), 1, -1, axes});
    std::vector<Corner> all{
        {constant(0, c10::kInt), constant(true, c10::kBool), constant(1, points.dtype()), {}}};
    for (int64_t axis = 0; axis < axes; ++axis) {
      const int64_t size = x.size(2 + axis);
      std::vector<Corner> grown;
      for (const auto& [pixel, weight] : neighbours(select(points, 3, axes - 1 - axis), size)) {
        for (Corner corner : all) {
          for (Lazy& slope : corner.slopes) slope = slope * weight.value;
          corner.slopes.insert(corner.slopes.begin(), corner.weight * weight.slope);
          grown.push_back({corner.position * size + clamp(pixel, 0, size - 1).to(c10::kInt),
                           corner.is_inside & (pixel >= 0) & (pixel <= size - 1),
                           corner.weight * weight.value, corner.slopes});
        }
      }
      all = std::move(grown);
    }
    return all;
  }
};

Lazy positions_for(const Corner& corner, const Lazy& pixels) {
  return broadcast_to(corner.position, {pixels.size(0), pixels.size(1), corner.position.size(2)});
}

Lazy value_at(const Corner& corner, const Lazy& pixels) {
  return where(corner.is_inside, take_along(pixels, 2, positions_for(corner, pixels)), 0);
}

Lazy by_channel(const Lazy& x) { return reshape(widen(x), {x.size(0), x.size(1), -1}); }

}  // namespace

void lower_grid_sampling(Lowerings& ops) {
  ops.add({"grid_sampler_2d", "grid_sampler_3d"},
          [](Arg x, Arg grid, int64_t interpolation, int64_t padding, bool align_corners) {
            Lazy sum = constant(0, opmath(x.dtype()));
            for (const Corner& corner :
                 GridSampler{interpolation, padding, align_corners}.corners(x, grid)) {
              sum = sum + value_at(corner, by_channel(x)) * corner.weight;
            }
            Shape shape{x.size(0), x.size(1)};
            shape.append(grid.shape().begin() + 1, grid.shape().end() - 1);
            return reshape(sum, shape).to(x.dtype());
          });
  ops.add({"grid_sampler_2d_backward", "grid_sampler_3d_backward"},
          [](Arg grad, Arg x, Arg grid, int64_t interpolation, int64_t padding, bool align_corners,
             OutputMask wanted) {
            const Lazy pixels = by_channel(x);
            Lazy to_pixels = zeros_like(pixels);
            Lazy to_grid = constant(0, pixels.dtype());
            for (const Corner& corner :
                 GridSampler{interpolation, padding, align_corners}.corners(x, grid)) {
              const Lazy share = where(corner.is_inside, by_channel(grad) * corner.weight, 0);
              to_pixels = put_along(to_pixels, 2, positions_for(corner, pixels), share, add_up);
              const Lazy pull = reduce_sum(by_channel(grad) * value_at(corner, pixels), {1}, true);
              to_grid = to_grid + unsqueeze(pull, -1) * stack(corner.slopes, -1);
            }
            return Lazies{wanted[0] ? reshape(to_pixels, x.shape()).to(x.dtype()) : Lazy(),
                          reshape(to_grid, grid.shape()).to(x.dtype())};
          });
}

}  // namespace firesteel::detail::xla
