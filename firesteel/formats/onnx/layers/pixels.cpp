#include <algorithm>
#include <array>

#include "firesteel/formats/onnx/layers/layer_parts.h"

namespace firesteel::detail::onnx {
namespace {

// In the order of `at::padding_mode`.
constexpr std::array kPaddingModes{"reflect", "replicate", "circular", "constant"};

// ONNX's name for the mode of a padding.
std::string padding_mode(const OpCall& call) {
  std::string mode(call.name());
  if (mode == "pad") mode = call.text("mode");
  if (mode == "_pad_enum") mode = kPaddingModes.at(call.integer("mode"));
  if (mode.starts_with("constant")) return "constant";
  if (mode.starts_with("reflect")) return "reflect";
  return mode.ends_with("circular") ? "wrap" : "edge";
}

Wire pad(const OpCall& call) {
  // ONNX Runtime pads all dtypes but this one.
  const Wire x = call.self().dtype() == c10::kShort ? widen(call.self()) : call.self();
  const Wires edges = call.tensors(call.has("pad") ? "pad" : "padding");
  if (edges.empty()) return call.self();
  Wires before;
  Wires after;
  Ints dims;
  for (size_t i = 0; i < edges.size(); i += 2) {
    dims.push_back(x.rank() - 1 - std::ssize(dims));
    before.push_back(edges[i]);
    after.push_back(edges[i + 1]);
  }
  // Naming the dims also keeps ONNX Runtime from making zeros the padding of a max pooling.
  const auto apply = [&](const Wire& input, const Wire& pads, const std::string& mode) {
    return op("Pad", {input, pads, call.tensor("value", x.dtype()), integers(dims)},
              {{"mode", mode}});
  };
  const Wire pads = int_list({int_list(before), int_list(after)});
  // ONNX Runtime does not wrap an empty tensor.
  const std::string mode = std::ranges::count(x.sizes(), 0) > 0 ? "constant" : padding_mode(call);
  const bool only_adds = std::ranges::all_of(
      edges, [](const Wire& edge) { return edge.number() && edge.number()->toLong() >= 0; });
  if (only_adds || mode == "constant" || mode == "wrap") return apply(x, pads, mode);
  // PyTorch copies from what it then cuts off, where ONNX would cut first.
  return apply(apply(x, maximum(pads, 0), mode), minimum(pads, 0), "constant");
}

Wire image_to_columns(const OpCall& call) {
  Wire x = call.self();
  for (const int64_t i : {0, 1}) {
    const Wire padding = item_of(call, "padding", i);
    const Wire stride = item_of(call, "stride", i);
    const Wire kernel = item_of(call, "kernel_size", i);
    const Wire dilation = item_of(call, "dilation", i);
    const Wire room = size_of(x, i - 2) + 2 * padding - dilation * (kernel - 1) - 1;
    const Wire places = unsqueeze(iota(kernel) * dilation, {1}) + iota(room / stride + 1) * stride;
    x = take(pad_dim(x, i - 2, padding, padding), i - 2, places);
  }
  // From (channel, kernel row, row, kernel column, column).
  return flatten(flatten(transpose(x, -3, -2), -2), -4, -2);
}

Wire columns_to_image(const OpCall& call) {
  return on_batch(runnable_without_double(call.self()), 3, [&](const Wire& x) {
    return op("Col2Im", {x, call.int_list("output_size"), call.int_list("kernel_size")},
              {{"dilations", call.ints("dilation", 2)},
               {"pads", at_both_ends(call.ints("padding", 2))},
               {"strides", call.ints("stride", 2)}})
        .with_rank(4);
  });
}

Wire pixel_shuffle(const OpCall& call) {
  const Wire x = call.self();
  if (x.rank() == 4 && x.is_floating() && call.is_fixed("upscale_factor")) {
    return op("DepthToSpace", {runnable(x)},
              {{"blocksize", call.integer("upscale_factor")}, {"mode", "CRD"}});
  }
  const Wire factor = call.tensor("upscale_factor");
  const Wire split =
      reshape(x, int_list({shape_of(x, 0, x.rank() - 3), size_of(x, -3) / (factor * factor), factor,
                           factor, size_of(x, -2), size_of(x, -1)}));
  return flatten(flatten(move_dim(move_dim(split, -3, -1), -4, -3), -2), -3, -2);
}

// ONNX's SpaceToDepth puts the channels in another order.
Wire pixel_unshuffle(const OpCall& call) {
  const Wire x = call.self();
  const Wire factor = call.tensor("downscale_factor");
  const Wire split = reshape(x, int_list({shape_of(x, 0, x.rank() - 2), size_of(x, -2) / factor,
                                          factor, size_of(x, -1) / factor, factor}));
  return flatten(move_dim(move_dim(split, -3, -4), -1, -3), -5, -3);
}

Wire channel_shuffle(const OpCall& call) {
  const Wire x = call.self();
  const Wire groups = call.tensor("groups");
  const Wire split = reshape(
      x, int_list({size_of(x, 0), groups, size_of(x, 1) / groups, shape_of(x, 2, x.rank())}));
  return flatten(transpose(split, 1, 2), 1, 2);
}

}  // namespace

void add_pixel_rules(RuleTable& rules) {
  rules.add("pad _pad_enum _pad_circular constant_pad_nd", pad);
  rules.add("reflection_pad1d reflection_pad2d reflection_pad3d", pad);
  rules.add("replication_pad1d replication_pad2d replication_pad3d", pad);
  rules.add("im2col", image_to_columns);
  rules.add("col2im", columns_to_image);
  rules.add("pixel_shuffle", pixel_shuffle);
  rules.add("pixel_unshuffle", pixel_unshuffle);
  rules.add("channel_shuffle native_channel_shuffle", channel_shuffle);
}

}  // namespace firesteel::detail::onnx
