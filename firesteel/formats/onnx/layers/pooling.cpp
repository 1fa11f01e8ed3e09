#include "firesteel/formats/onnx/layers/layer_parts.h"

namespace firesteel::detail::onnx {
namespace {

// ONNX's pools have a fixed kernel, and few dtypes. All other pooling gathers its windows, for one
// dim after the other.
struct GatheredWindows {
  Wire places;     // A row for each window.
  Wire is_inside;  // For each place.
  Wire divisors;   // For each window's average.
};

bool is_adaptive(const OpCall& call) { return call.has("output_size"); }

const char* stride_name(const OpCall& call) {
  return call.tensors("stride").empty() ? "kernel_size" : "stride";
}

GatheredWindows sliding_windows(const OpCall& call, int64_t axis, const Wire& size) {
  const Wire kernel = item_of(call, "kernel_size", axis);
  const Wire stride = item_of(call, stride_name(call), axis);
  const Wire padding = item_of(call, "padding", axis);
  const Wire dilation = call.has("dilation") ? item_of(call, "dilation", axis) : integer(1);
  Wire last = size + 2 * padding - dilation * (kernel - 1) - 1;
  if (call.flag("ceil_mode")) last = minimum(last + stride - 1, size + padding - 1);
  const Wire places =
      unsqueeze(iota(last / stride + 1) * stride - padding, {1}) + iota(kernel) * dilation;
  const Wire is_inside = logical_and(greater_equal(places, 0), less(places, size));
  const bool counts_padding = call.has("count_include_pad") && call.flag("count_include_pad");
  const Wire counts = counts_padding ? less(places, size + padding) : is_inside;
  return {places, is_inside, sum_over(cast(counts, c10::kLong), {1})};
}

GatheredWindows adaptive_windows(const Wire& count, const Wire& size) {
  const Wire starts = iota(count) * size / count;
  const Wire ends = ((iota(count) + 1) * size + count - 1) / count;
  const Wire places = unsqueeze(starts, {1}) + iota((size + count - 2) / count + 1);
  return {places, less(places, unsqueeze(ends, {1})), ends - starts};
}

GatheredWindows windows_along(const OpCall& call, int64_t dim) {
  const Wire size = size_of(call.self(), dim);
  const int64_t axis = dim + spatial_rank(call);
  GatheredWindows windows = is_adaptive(call)
                                ? adaptive_windows(item_of(call, "output_size", axis), size)
                                : sliding_windows(call, axis, size);
  return {minimum(maximum(windows.places, 0), size - 1),
          with_trailing_ones(windows.is_inside, -dim - 1),
          with_trailing_ones(windows.divisors, -dim - 1)};
}

// The greatest of `values` along `dim`, and the item of `indices` at the same place.
Wires greatest(const Wire& values, const Wire& indices, int64_t dim) {
  const Wire best = math::arg_extreme(values, dim, true, true);
  const auto pick = [&](const Wire& x) {
    return squeeze(op("GatherElements", {x, best}, {{"axis", dim}}).with_rank(x.rank()), {dim});
  };
  return {pick(values), pick(indices)};
}

// Those of ONNX's MaxPool or AveragePool, if it can do the call.
std::optional<OnnxAttributes> pool_attributes(const OpCall& call, const Wire& x) {
  const auto count = static_cast<size_t>(spatial_rank(call));
  for (const char* name : {"output_size", "kernel_size", "stride", "padding", "dilation"})
    if (call.has(name) && !call.is_fixed(name)) return {};
  if (x.dtype() == c10::kDouble || call.has("divisor_override")) return {};
  if (is_adaptive(call)) {
    Ints kernel = call.ints("output_size", count);
    for (size_t i = 0; i < count; ++i) {
      const int64_t size = x.sizes()[x.rank() - count + i];
      if (size == kDynamic || kernel[i] == 0 || size % kernel[i] != 0) return {};
      kernel[i] = size / kernel[i];
    }
    return OnnxAttributes{{"kernel_shape", kernel}, {"strides", kernel}};
  }
  OnnxAttributes attributes{{"kernel_shape", call.ints("kernel_size", count)},
                            {"strides", call.ints(stride_name(call), count)},
                            {"pads", at_both_ends(call.ints("padding", count))},
                            {"ceil_mode", call.flag("ceil_mode")}};
  if (call.has("dilation")) attributes.emplace_back("dilations", call.ints("dilation", count));
  if (call.has("count_include_pad"))
    attributes.emplace_back("count_include_pad", call.flag("count_include_pad"));
  return attributes;
}

// No wire if ONNX's own operator cannot do the call.
Wire own_pool(const OpCall& call, const Wire& input, const std::string& type) {
  const int64_t count = spatial_rank(call);
  const bool is_global = is_adaptive(call) && call.is_fixed("output_size") &&
                         call.ints("output_size", count) == Ints(count, 1) &&
                         input.dtype() != c10::kDouble;
  const auto attributes = is_global ? OnnxAttributes() : pool_attributes(call, input);
  if (!attributes) return {};
  return on_batch(input, count + 2, [&](const Wire& x) {
    return op(is_global ? "Global" + type : type, {x}, *attributes);
  });
}

Wire pool_input(const OpCall& call) {
  const Wire x = call.self();
  return x.is_floating() ? runnable(x) : cast(x, c10::kDouble);
}

Wire average_pool(const OpCall& call) {
  if (Wire own = own_pool(call, pool_input(call), "AveragePool")) return own;
  Wire sums = widen(pool_input(call));
  Wire divisors = integer(1);
  for (int64_t dim = -spatial_rank(call); dim < 0; ++dim) {
    const GatheredWindows windows = windows_along(call, dim);
    sums = sum_over(where(windows.is_inside, take(sums, dim, windows.places), 0), {dim});
    divisors = divisors * windows.divisors;
  }
  if (call.has("divisor_override")) divisors = call.tensor("divisor_override");
  return sums / cast(divisors, sums.dtype());
}

Wires max_pool(const OpCall& call) {
  const Wire x = pool_input(call);
  const int64_t count = spatial_rank(call);
  const Wire image = shape_of(x, x.rank() - count, x.rank());
  Wire area = integer(1);
  for (int64_t dim = -count; dim < 0; ++dim) area = area * size_of(x, dim);
  Wires best{x, expand(reshape(iota(area), image), shape_of(x))};
  // From the last dim, so that the first of equal values wins as in PyTorch.
  for (int64_t dim = -1; dim >= -count; --dim) {
    const GatheredWindows windows = windows_along(call, dim);
    best = greatest(where(windows.is_inside, take(best[0], dim, windows.places), kMinusInfinity),
                    take(best[1], dim, windows.places), dim);
  }
  if (Wire own = own_pool(call, x, "MaxPool")) best[0] = own;
  best.resize(call.result_count());
  return best;
}

Wires fractional_max_pool(const OpCall& call) {
  const Wire x = widen(call.self());
  const int64_t count = spatial_rank(call);
  Wire samples = call.tensor("random_samples", x.dtype());
  samples = x.rank() == count + 2 ? slice(samples, 0, 0, size_of(x, 0)) : select(samples, 0, 0);
  // For each plane, each window so far and each of its taps.
  Wire places = full(integers({1, 1}), 0, c10::kLong);
  for (int64_t axis = 0; axis < count; ++axis) {
    const Wire size = size_of(x, axis - count);
    const Wire kernel = item_of(call, "kernel_size", axis);
    const Wire last = item_of(call, "output_size", axis) - 1;
    const Wire shift = unsqueeze(select(samples, -1, count == 2 ? 1 - axis : axis), {-1});
    const Wire step = cast(size - kernel, x.dtype()) / cast(maximum(last, 1), x.dtype());
    const Wire drawn = cast((cast(iota(last + 1), x.dtype()) + shift) * step, c10::kLong) -
                       cast(shift * step, c10::kLong);
    const Wire starts = where(less(iota(last + 1), last), drawn, size - kernel);
    places = unsqueeze(places, {-3, -1}) * size + unsqueeze(starts, {-4, -2, -1}) + iota(kernel);
    places = flatten(flatten(places, -2), -3, -2);
  }
  const Wire values =
      op("GatherElements", {flatten(x, -count), flatten(places, -2)}, {{"axis", -1}});
  const Wires best = greatest(reshape(values, shape_of(places)), places, -1);
  const Wire shape = int_list({shape_of(x, 0, x.rank() - count), call.int_list("output_size")});
  return {reshape(best[0], shape), reshape(best[1], shape)};
}

// The indices of ONNX's MaxUnpool would count through the whole batch.
Wire max_unpool(const OpCall& call) {
  const Wire x = call.self();
  const int64_t count = spatial_rank(call);
  const Wire shape = int_list({shape_of(x, 0, x.rank() - count), call.int_list("output_size")});
  const Wire zeros = flatten(full(shape, 0, x.dtype()), -count);
  return reshape(
      op("ScatterElements", {zeros, flatten(call.tensor("indices"), -count), flatten(x, -count)},
         {{"axis", -1}}),
      shape);
}

}  // namespace

void add_pooling_rules(RuleTable& rules) {
  for (const char* rank : {"1d", "2d", "3d"}) {
    for (const char* name : {"avg_pool", "adaptive_avg_pool", "_adaptive_avg_pool"})
      rules.add(detail::concat(name, rank), average_pool);
    for (const char* name : {"max_pool", "adaptive_max_pool"})
      rules.add(detail::concat(name, rank), max_pool);
    rules.add(detail::concat("max_pool", rank, "_with_indices"), max_pool);
  }
  rules.add("fractional_max_pool2d fractional_max_pool3d", fractional_max_pool);
  rules.add("max_unpool2d max_unpool3d", max_unpool);
}

}  // namespace firesteel::detail::onnx
