#include "firesteel/formats/onnx/layers/layer_parts.h"

namespace firesteel::detail::onnx {
namespace {

Ints convolution_pads(const OpCall& call, const Wire& weight, const Ints& dilation) {
  const size_t count = dilation.size();
  if (call.is_list("padding")) return at_both_ends(call.ints("padding", count));
  Ints pads(2 * count);
  if (call.text("padding") == "valid") return pads;
  // ONNX Runtime has no `auto_pad` with dilation.
  for (size_t i = 0; i < count; ++i) {
    const int64_t kernel = weight.sizes()[i + 2];
    if (kernel == kDynamic) refuse("the padding \"same\" needs a kernel of a fixed size");
    pads[i] = dilation[i] * (kernel - 1) / 2;
    pads[i + count] = dilation[i] * (kernel - 1) - pads[i];
  }
  return pads;
}

Wire convolve(const OpCall& call, Wire x, const Wire& weight, const Wire& bias, int64_t groups) {
  const size_t count = weight.rank() - 2;
  const Ints stride = call.ints("stride", count);
  const Ints dilation = call.ints("dilation", count);
  OnnxAttributes attributes{{"strides", stride},
                            {"dilations", dilation},
                            {"pads", convolution_pads(call, weight, dilation)},
                            {"group", groups}};
  if (weight.has_fixed_sizes())
    attributes.emplace_back("kernel_shape", Ints(weight.sizes().begin() + 2, weight.sizes().end()));
  if (!(call.has("transposed") ? call.flag("transposed") : call.has("output_padding")))
    return op("Conv", {x, weight, bias}, attributes);
  // ONNX wants less output padding than the stride. A whole stride of it is one more input.
  Ints extra = call.ints("output_padding", count);
  for (size_t i = 0; i < count; ++i) {
    if (extra[i] >= stride[i]) x = pad_dim(x, static_cast<int64_t>(i) + 2, 0, extra[i] / stride[i]);
    extra[i] %= stride[i];
  }
  attributes.emplace_back("output_padding", extra);
  return op("ConvTranspose", {x, weight, bias}, attributes);
}

// A model that has a kernel for each sample makes as many groups as there are samples.
Wire convolve_each_group(const OpCall& call, const Wire& x, const Wire& weight, const Wire& bias) {
  const Wire groups = call.tensor("groups");
  const Wire inputs = reshape(x, int_list({size_of(x, 0), groups, -1, shape_of(x, 2, x.rank())}));
  const Wire kernels = reshape(weight, int_list({groups, -1, shape_of(weight, 1, weight.rank())}));
  const Wire yes = constant(true, c10::kBool);
  const NestedGraph body = nested({groups, yes}, [&](const Wires& pass) {
    return Wires{pass[1],
                 convolve(call, select(inputs, 1, pass[0]), select(kernels, 0, pass[0]), {}, 1)};
  });
  const Wire outputs = op("Loop", {groups, yes}, {{"body", body}});
  const Wire joined = flatten(transpose(outputs.with_rank(x.rank() + 1), 0, 1), 1, 2);
  return bias ? joined + with_trailing_ones(bias, x.rank() - 2) : joined;
}

Wire convolution(const OpCall& call) {
  if (!call.self().is_floating()) refuse("ONNX convolves no tensor of ", call.self().dtype());
  const Wire input = runnable_without_double(call.self());
  const Wire weight = call.tensor("weight", input.dtype());
  const Wire bias = call.tensor("bias", input.dtype());
  return on_batch(input, weight.rank(), [&](const Wire& x) {
    return call.is_fixed("groups") ? convolve(call, x, weight, bias, call.integer("groups"))
                                   : convolve_each_group(call, x, weight, bias);
  });
}

}  // namespace

void add_convolution_rules(RuleTable& rules) {
  rules.add("conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d", convolution);
  rules.add("convolution _convolution _convolution_mode", convolution);
}

}  // namespace firesteel::detail::onnx
