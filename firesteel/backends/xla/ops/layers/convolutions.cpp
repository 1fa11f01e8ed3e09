#include "firesteel/backends/xla/ops/support/families.h"
#include "firesteel/backends/xla/ops/support/products.h"
#include "firesteel/backends/xla/runtime/client.h"

namespace firesteel::detail::xla {
namespace {

int64_t span(int64_t count, int64_t step) { return (count - 1) * step + 1; }

// What each tap of a kernel of these sizes meets of `x`, as the window slides over it.
Lazies under_taps(const Lazy& x, IntArrayRef kernel, const SlidingWindow& window) {
  Shape low{0, 0};
  Shape high{0, 0};
  Shape between{0, 0};
  Shape steps{1, 1};
  low.append(window.padding_low);
  high.append(window.padding_high);
  for (size_t i = 0; i < kernel.size(); ++i) {
    between.push_back(window.base_dilations.empty() ? 0 : window.base_dilations[i] - 1);
    steps.push_back(window.strides.empty() ? 1 : window.strides[i]);
  }
  const Lazy padded = pad(x, 0, low, high, between);
  Lazies taps;
  for (int64_t tap = 0; tap < c10::multiply_integers(kernel); ++tap) {
    Shape starts(x.rank(), 0);
    Shape ends(padded.shape());
    for (int64_t i = std::ssize(kernel) - 1, rest = tap; i >= 0; rest /= kernel[i--]) {
      starts[i + 2] = rest % kernel[i] * window.window_dilations[i];
      ends[i + 2] -= (kernel[i] - 1 - rest % kernel[i]) * window.window_dilations[i];
    }
    taps.push_back(slice(padded, starts, ends, steps));
  }
  return taps;
}

// A depthwise convolution, as a sum of shifted images.
Lazy sum_over_taps(const Lazy& x, const Lazy& weight, const SlidingWindow& window) {
  const Lazies taps = under_taps(widen(x), weight.shape().slice(2), window);
  const Lazy factors = reshape(widen(weight), {weight.size(0), -1});
  Lazy sum;
  for (int64_t tap = 0; tap < std::ssize(taps); ++tap) {
    const Lazy term = taps[tap] * along(select(factors, 1, tap), 1, x.rank());
    sum = tap == 0 ? term : sum + term;
  }
  return sum;
}

// The three ways to contract a convolution's input, weight and output. Each is the derivative of
// the others, and a transposed convolution is `to_input`.
struct ConvolutionSteps {
  IntArrayRef stride;
  IntArrayRef padding;
  IntArrayRef dilation;
  int64_t groups;

  // XLA's CPU device multiplies the channels of such a convolution one by one, which is slow.
  bool goes_by_taps(IntArrayRef weight) const {
    constexpr int64_t kMostTaps = 49;
    return groups > 1 && weight[0] == groups && weight[1] == 1 && !is_accelerator() &&
           c10::multiply_integers(weight.slice(2)) <= kMostTaps;
  }

  // The padding after the input with which the windows come out at exactly `outputs`.
  int64_t padding_after(int64_t axis, int64_t inputs, int64_t taps, int64_t outputs) const {
    return span(outputs, stride[axis]) + span(taps, dilation[axis]) - 1 - inputs - padding[axis];
  }

  Lazy to_output(const Lazy& x, const Lazy& weight, IntArrayRef output = {}) const {
    SlidingWindow window{.strides = Shape(stride),
                         .padding_low = Shape(padding),
                         .padding_high = Shape(padding),
                         .window_dilations = Shape(dilation)};
    for (int64_t i = 0; i + 2 < std::ssize(output); ++i) {
      window.padding_high[i] = padding_after(i, x.size(i + 2), weight.size(i + 2), output[i + 2]);
    }
    if (goes_by_taps(weight.shape())) return sum_over_taps(x, weight, window);
    return convolution(
        x, weight,
        {.window = window, .feature_group_count = groups, .product = rounded_product(x.dtype())});
  }

  Lazy to_input(const Lazy& y, const Lazy& weight, IntArrayRef input) const {
    SlidingWindow window{.base_dilations = Shape(stride), .window_dilations = Shape(dilation)};
    for (int64_t i = 0; i + 2 < y.rank(); ++i) {
      window.padding_low.push_back(span(weight.size(i + 2), dilation[i]) - 1 - padding[i]);
      window.padding_high.push_back(input[i + 2] + padding[i] - span(y.size(i + 2), stride[i]));
    }
    if (goes_by_taps(weight.shape())) {
      return sum_over_taps(y, reverse(weight, dim_range(2, y.rank())), window);
    }
    // The groups move from the weight's output features to its input features.
    Shape shape(weight.shape());
    shape[0] /= groups;
    shape.insert(shape.begin(), groups);
    const Lazy moved = transpose(reshape(weight, shape), 0, 1);
    shape.erase(shape.begin());
    shape[1] *= groups;
    return convolution(y, reverse(reshape(moved, shape), dim_range(2, y.rank())),
                       {.window = window,
                        .kernel = {1, 0},
                        .feature_group_count = groups,
                        .product = rounded_product(y.dtype())});
  }

  // For a first layer, with its few channels. At full precision, the TPU compiler takes minutes
  // over the same as a convolution, whose window is then the whole image. A GPU has cuDNN's
  // kernels for it, which need no copy of the patches.
  static Lazy to_weight_by_patches(const Lazies& taps, const Lazy& y, IntArrayRef weight) {
    const Lazy patches =
        reshape(move_dim(stack(taps, 2), 0, 2), {weight[1] * std::ssize(taps), -1});
    const Lazy rows = reshape(transpose(y, 0, 1), {y.size(1), -1});
    return reshape(dot_general(rows, patches, {{}, {}, {1}, {1}}, rounded_product(y.dtype())),
                   weight);
  }

  Lazy to_weight(const Lazy& x, const Lazy& y, IntArrayRef weight) const {
    SlidingWindow window{.strides = Shape(dilation),
                         .padding_low = Shape(padding),
                         .window_dilations = Shape(stride)};
    for (int64_t i = 0; i + 2 < x.rank(); ++i) {
      window.padding_high.push_back(padding_after(i, x.size(i + 2), weight[i + 2], y.size(i + 2)));
    }
    const auto taps = [&] {
      return under_taps(x, weight.slice(2),
                        {.strides = Shape(stride),
                         .padding_low = window.padding_low,
                         .padding_high = window.padding_high,
                         .window_dilations = Shape(dilation)});
    };
    if (goes_by_taps(weight)) {
      Lazies sums = taps();
      for (Lazy& tap : sums) tap = reduce_sum(widen(tap) * widen(y), all_dims_but(y, 1));
      return reshape(stack(sums, 1), weight);
    }
    constexpr int64_t kSmallPatch = 32;
    const ProductOptions product = rounded_product(x.dtype());
    const bool needs_no_patches =
        is_gpu() || (is_tpu() && product.precision == ProductPrecision::fastest);
    if (!needs_no_patches && groups == 1 &&
        c10::multiply_integers(weight.slice(1)) <= kSmallPatch) {
      return to_weight_by_patches(taps(), y, weight);
    }
    return convolution(x, y, {window, {1, 0}, {1, 0}, {1, 0}, 1, groups, product});
  }
};

// ATen has checked the shapes by now.
Lazy convolve(Arg x, Arg weight, Arg bias, IntList stride, IntList padding, IntList dilation,
              bool transposed, IntList output_padding, int64_t groups) {
  require(x.is_floating(), "a floating dtype");
  require_one_dtype({x, weight, bias});
  const ConvolutionSteps conv{stride, padding, dilation, groups};
  Lazy y;
  if (transposed) {
    Shape shape{x.size(0), weight.size(1) * groups};
    for (int64_t i = 0; i + 2 < x.rank(); ++i) {
      require(output_padding[i] < std::max(stride[i], dilation[i]),
              "an output padding below the stride or the dilation");
      shape.push_back(conv.padding_after(i, 0, weight.size(i + 2), x.size(i + 2)) - padding[i] +
                      output_padding[i]);
      require(shape.back() > 0, "an output with elements");
    }
    y = conv.to_input(x, weight, shape);
  } else {
    y = conv.to_output(x, weight);
  }
  return (bias.defined() ? widen(y) + along(widen(bias), 1, y.rank()) : y).to(x.dtype());
}

Lazies convolve_backward(Arg grad, Arg x, Arg weight, IntList stride, IntList padding,
                         IntList dilation, bool transposed, Unused /*output_padding*/,
                         int64_t groups, OutputMask wanted) {
  const ConvolutionSteps conv{stride, padding, dilation, groups};
  Lazies grads(3);
  if (wanted[0]) {
    grads[0] = transposed ? conv.to_output(grad, weight, x.shape())
                          : conv.to_input(grad, weight, x.shape());
  }
  if (wanted[1]) {
    grads[1] = transposed ? conv.to_weight(grad, x, weight.shape())
                          : conv.to_weight(x, grad, weight.shape());
  }
  if (wanted[2]) {
    Shape others = dim_range(1, grad.rank());
    others[0] = 0;
    grads[2] = reduce_sum(widen(grad), others);
  }
  for (Lazy& each : grads) each = each.defined() ? each.to(x.dtype()) : each;
  return grads;
}

}  // namespace

void lower_convolutions(Lowerings& ops) {
  ops.add("convolution_overrideable", convolve);
  ops.add("convolution_backward_overrideable", convolve_backward);
}

}  // namespace firesteel::detail::xla
