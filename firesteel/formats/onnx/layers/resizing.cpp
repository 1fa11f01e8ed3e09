#include <ATen/ops/tensor.h>

#include <array>
#include <cmath>
#include <numbers>

#include "firesteel/formats/onnx/layers/layer_parts.h"

namespace firesteel::detail::onnx {
namespace {

// Up to this sum of the output's height and width, PyTorch's CPU has another kernel for "nearest".
constexpr int64_t kSmallImage = 128;

struct ResizedDim {
  int64_t dim;
  Wire size;
  Wire new_size;
  Wire scale;  // A double, if it is given and places the samples.
};

// One call of `interpolate`. It becomes ONNX's Resize where that reads the same pixels as PyTorch,
// and else gathers them, for one dim after the other.
class ImageResize {
 public:
  explicit ImageResize(const OpCall& call)
      : call_(call),
        aligns_corners_(call.has("align_corners") && call.flag("align_corners")),
        smooths_(is("_aa")) {
    for (int64_t axis = 0; axis < spatial_rank(call); ++axis) dims_.push_back(read_dim(axis));
  }

  Wire apply(Wire x) const {
    if (!is("nearest") && !x.is_floating())
      refuse("ONNX does not round as PyTorch does when it interpolates ", x.dtype());
    if (!is("nearest")) x = runnable(x);
    if (Wire own = own_resize(x)) return own;
    if (!is("nearest")) x = widen(x);
    for (const ResizedDim& dim : dims_)
      x = is("nearest") ? take(x, dim.dim, nearest_places(dim)) : blend(x, dim);
    return x;
  }

 private:
  bool is(std::string_view word) const { return call_.name().find(word) != std::string_view::npos; }

  ResizedDim read_dim(int64_t axis) const {
    const int64_t count = spatial_rank(call_);
    const std::array names{"scales_d", "scales_h", "scales_w"};
    const Wire size = size_of(call_.self(), axis + 2);
    Wire scale =
        call_.has("scale_factors")
            ? cast(call_.tensors("scale_factors").at(axis), c10::kDouble)
            : call_.tensor(count == 1 ? "scales" : names.at(3 - count + axis), c10::kDouble);
    const Wire new_size =
        call_.has("output_size") ? item_of(call_, "output_size", axis) : scaled(size, scale);
    if (scale && (aligns_corners_ || (scale.number() && scale.number()->toDouble() <= 0) ||
                  is_surely(equal(cast(size, c10::kDouble) * scale, cast(new_size, c10::kDouble)))))
      scale = {};
    return {axis + 2, size, new_size, scale};
  }

  static Wire scaled(const Wire& size, const WireOrNumber& scale) {
    return cast(cast(size, c10::kDouble) * scale, c10::kLong);
  }

  static bool is_surely(const Wire& fact) { return fact.number() && fact.number()->toBool(); }

  // The dim's factor, if the rounding of floats cannot move a sample to another pixel.
  static std::optional<float> exact_factor(const ResizedDim& dim) {
    const auto number =
        (dim.scale ? dim.scale : cast(dim.new_size, c10::kDouble) / cast(dim.size, c10::kDouble))
            .number();
    if (!number) return {};
    const double factor = number->toDouble();
    const bool is_whole =
        factor == std::floor(factor) && static_cast<float>(1 / factor) >= 1 / factor;
    if (is_whole || factor == std::exp2(std::ilogb(factor))) return static_cast<float>(factor);
    return {};
  }

  OnnxAttributes attributes() const {
    if (is("exact")) return {{"nearest_mode", "round_prefer_ceil"}};
    if (is("nearest"))
      return {{"nearest_mode", "floor"}, {"coordinate_transformation_mode", "asymmetric"}};
    return {{"mode", is("cubic") ? "cubic" : "linear"},
            {"coordinate_transformation_mode", aligns_corners_ ? "align_corners" : "half_pixel"},
            {"antialias", smooths_},
            {"exclude_outside", smooths_},
            {"cubic_coeff_a", cubic_coefficient()}};
  }

  // No wire if Resize cannot do the call.
  Wire own_resize(const Wire& x) const {
    if (x.dtype() != c10::kFloat && x.dtype() != c10::kHalf) return {};
    if (is("lanczos") || (smooths_ && aligns_corners_)) return {};
    bool by_sizes = !is("nearest");
    bool by_factors = !aligns_corners_;
    Wires sizes{shape_of(x, 0, 2)};
    std::vector<float> factors{1, 1};
    Wire agrees = constant(true, c10::kBool);
    for (const ResizedDim& dim : dims_) {
      const std::optional<float> factor = exact_factor(dim);
      by_sizes = by_sizes && !dim.scale;
      by_factors = by_factors && factor;
      sizes.push_back(dim.new_size);
      factors.push_back(factor.value_or(1));
      if (dim.scale && call_.has("output_size"))
        agrees = logical_and(agrees, equal(dim.new_size, scaled(dim.size, factors.back())));
    }
    if (by_factors && (!agrees.number() || is_surely(agrees))) {
      const Wire checked =
          guarded(x, agrees, "the output's size must be the input's times the scale");
      return op("Resize", {checked, Wire(), constant(at::tensor(factors))}, attributes());
    }
    return by_sizes ? op("Resize", {x, Wire(), Wire(), int_list(sizes)}, attributes()) : Wire();
  }

  // From one sample to the next, in pixels of the input.
  Wire step(const ResizedDim& dim, ScalarType dtype) const {
    if (dim.scale) return cast(1 / dim.scale, dtype);
    if (!aligns_corners_) return cast(dim.size, dtype) / cast(dim.new_size, dtype);
    return where(greater(dim.new_size, 1),
                 cast(dim.size - 1, dtype) / cast(dim.new_size - 1, dtype), 0);
  }

  Wire nearest_places(const ResizedDim& dim) const {
    const Wire samples = iota(dim.new_size);
    const Wire at = cast(samples, c10::kFloat) + (is("exact") ? 0.5 : 0);
    Wire places = minimum(cast(at * step(dim, c10::kFloat), c10::kLong), dim.size - 1);
    if (is("exact") || dims_.size() != 2 || !dim.scale) return places;
    const Wire ignores_scale =
        logical_and(less_equal(dims_[0].new_size + dims_[1].new_size, kSmallImage),
                    logical_or(equal(dim.new_size, dim.size), equal(dim.new_size, 2 * dim.size)));
    return where(ignores_scale, samples * dim.size / dim.new_size, places);
  }

  double cubic_coefficient() const { return smooths_ ? -0.5 : -0.75; }
  int radius() const { return is("lanczos") ? 3 : is("cubic") ? 2 : 1; }

  // For distances up to the radius.
  Wire filter(const Wire& x) const {
    if (is("lanczos")) {
      const Wire angle = maximum(x, 1e-9) * std::numbers::pi;
      return op("Sin", {angle}) * op("Sin", {angle / 3}) * 3 / (angle * angle);
    }
    if (!is("cubic")) return 1 - x;
    const double a = cubic_coefficient();
    return where(less(x, 1), ((a + 2) * x - (a + 3)) * x * x + 1, (((x - 5) * x + 8) * x - 4) * a);
  }

  Wire blend(const Wire& x, const ResizedDim& dim) const {
    const ScalarType dtype = x.dtype();
    Wire stride = step(dim, dtype);
    if (smooths_ || !is("cubic")) stride = where(equal(dim.new_size, dim.size), 1, stride);
    const Wire at = unsqueeze(cast(iota(dim.new_size), dtype), {1});
    const Wire centers = aligns_corners_ && !smooths_ ? stride * at : stride * (at + 0.5) - 0.5;
    // Against aliasing, the filter widens as the image shrinks.
    const Wire stretch = smooths_ ? maximum(stride, 1) : constant(1, dtype);
    const Wire reach = stretch * radius();
    const Wire places = cast(op("Floor", {centers - reach}), c10::kLong) + 1 +
                        iota(cast(op("Ceil", {reach * 2}), c10::kLong));
    const Wire inside = minimum(maximum(places, 0), dim.size - 1);
    Wire weights = filter(minimum(math::abs(cast(places, dtype) - centers) / stretch, radius()));
    if (smooths_) {
      weights = where(equal(places, inside), weights, 0);
      weights = weights / sum_over(weights, {1}, true);
    }
    return sum_over(take(x, dim.dim, inside) * with_trailing_ones(weights, x.rank() - 1 - dim.dim),
                    {dim.dim + 1});
  }

  const OpCall& call_;
  bool aligns_corners_;
  bool smooths_;
  std::vector<ResizedDim> dims_;
};

Wire interpolate(const OpCall& call) { return ImageResize(call).apply(call.self()); }

Wire grid_sample(const OpCall& call) {
  const std::array modes{"linear", "nearest", "cubic"};
  const std::array paddings{"zeros", "border", "reflection"};
  const Wire x = runnable(call.self());
  return op("GridSample", {x, call.tensor("grid", x.dtype())},
            {{"mode", modes.at(call.integer("interpolation_mode"))},
             {"padding_mode", paddings.at(call.integer("padding_mode"))},
             {"align_corners", call.flag("align_corners")}});
}

// With aligned corners, PyTorch puts a single pixel in the middle and ONNX does not. So the grid is
// never aligned, and the matrix stretches it.
Wire affine_grid(const OpCall& call) {
  Wire matrix = widen(call.self());
  const Wire shape = call.int_list("size");
  if (call.flag("align_corners")) {
    const Wire sizes = cast(int_list({flip(slice(shape, 0, 2, kToEnd), {0}), 1}), matrix.dtype());
    matrix = matrix * (sizes / maximum(sizes - 1, 1));
  }
  return op("AffineGrid", {matrix, shape}).with_rank(shape.size(0));
}

}  // namespace

void add_resizing_rules(RuleTable& rules) {
  rules.add("upsample_nearest1d upsample_nearest2d upsample_nearest3d", interpolate);
  rules.add("_upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d",
            interpolate);
  rules.add("upsample_linear1d upsample_bilinear2d upsample_trilinear3d upsample_bicubic2d",
            interpolate);
  rules.add("_upsample_bilinear2d_aa _upsample_bicubic2d_aa _upsample_lanczos2d_aa", interpolate);
  rules.add("grid_sampler grid_sampler_2d grid_sampler_3d", grid_sample);
  rules.add("affine_grid_generator", affine_grid);
}

}  // namespace firesteel::detail::onnx
