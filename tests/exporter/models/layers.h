#pragma once

// LibTorch's modules of one input, with their options.

#include "tests/exporter/models/specimen.h"

namespace specimens {

inline Input line() { return reals({B, 4, L}); }
inline Input plane() { return reals({B, 4, L, W}); }
inline Input volume() { return reals({B, 4, L, W, 5}); }

/// Each of these layers on the same input.
template <class... Holders>
Specimen each(Input input, int64_t least, const Holders&... layers) {
  const Parts parts;
  std::vector<std::function<Tensors(const Tensors&)>> calls{
      plain(parts.add(layers), input).forward...};
  const auto forward = [calls](const Tensors& x) {
    Tensors outputs;
    for (const auto& call : calls) outputs.push_back(call({x[0] * 1})[0]);  // It may write there.
    return outputs;
  };
  return {parts.module, forward, {std::move(input)}, least};
}

template <class Pool, class Unpool>
Specimen unpooled(const Pool& pool, const Unpool& unpool, Input input) {
  const auto call = [=](Pool& layer, const Tensors& x) {
    const auto [values, indices] = layer->forward_with_indices(x[0]);
    return Tensors{values, indices, unpool.ptr()->forward(values, indices, x[0].sizes().vec())};
  };
  return calling(pool, {std::move(input)}, call, 2);
}

inline void add_activations(Catalog& catalog) {
  SPECIMEN(
      "nn.smooth_activations",
      each(line(), 1, nn::ELU(nn::ELUOptions().alpha(0.5)), nn::SELU(), nn::GELU(),
           nn::CELU(nn::CELUOptions().alpha(2)), nn::GELU(nn::GELUOptions().approximate("tanh")),
           nn::SiLU(), nn::Mish(), nn::Sigmoid(), nn::LogSigmoid(), nn::Softsign(), nn::Tanh(),
           nn::Softplus(nn::SoftplusOptions().beta(2).threshold(1)), nn::Tanhshrink()));
  SPECIMEN("nn.kinked_activations",
           each(line(), 1, nn::ReLU(), nn::ReLU6(), nn::LeakyReLU(), nn::PReLU(), nn::RReLU(),
                nn::PReLU(nn::PReLUOptions().num_parameters(4)), nn::Hardshrink(0.3),
                nn::Hardtanh(nn::HardtanhOptions().min_val(-0.5)), nn::Softshrink(0.4),
                nn::Threshold(0.1, 2.0), nn::Identity(), nn::Functional(torch::erf)));
  SPECIMEN("nn.activations_in_place",
           each(line(), 1, nn::ReLU(true), nn::ReLU6(true), nn::SELU(true),
                nn::ELU(nn::ELUOptions().inplace(true)), nn::CELU(nn::CELUOptions().inplace(true)),
                nn::LeakyReLU(nn::LeakyReLUOptions().inplace(true)),
                nn::RReLU(nn::RReLUOptions().inplace(true)),
                nn::Hardtanh(nn::HardtanhOptions().inplace(true)),
                nn::Threshold(nn::ThresholdOptions(0.1, 2).inplace(true))));
  SPECIMEN("nn.softmax", each(plane(), 1, nn::Softmax(2), nn::Softmin(-1), nn::LogSoftmax(0),
                              nn::Softmax2d(), nn::GLU(1)));
  SPECIMEN("nn.dropout",
           each(plane(), 1, nn::Dropout(0.3), nn::Dropout(nn::DropoutOptions(0.3).inplace(true)),
                nn::Dropout2d(0.3), nn::AlphaDropout(0.3), nn::FeatureAlphaDropout(0.3)));
  SPECIMEN("nn.dropout3d", plain(nn::Dropout3d(0.3), volume()));
}

inline void add_convolutions(Catalog& catalog) {
  using Line = nn::Conv1dOptions;
  using Plane = nn::Conv2dOptions;
  SPECIMEN("nn.linear", each(reals({B, L, 6}), 1, nn::Linear(6, 3),
                             nn::Linear(nn::LinearOptions(6, 1).bias(false)), nn::Flatten(),
                             nn::Flatten(nn::FlattenOptions().start_dim(0).end_dim(1)),
                             nn::Unflatten(nn::UnflattenOptions(2, {2, 3}))));
  SPECIMEN("nn.conv1d", each(line(), 5, nn::Conv1d(Line(4, 6, 3).stride(2).dilation(2).groups(2)),
                             nn::Conv1d(Line(4, 2, 4).padding(torch::kSame)),
                             nn::Conv1d(Line(4, 2, 3).padding(torch::kValid).bias(false)),
                             nn::Conv1d(Line(4, 2, 3).padding(2).padding_mode(torch::kCircular))));
  SPECIMEN(
      "nn.conv2d",
      each(plane(), 3, nn::Conv2d(Plane(4, 8, {3, 2}).stride({2, 1}).padding({1, 0}).groups(4)),
           nn::Conv2d(Plane(4, 2, {2, 3}).dilation({1, 2}).padding(torch::kSame)),
           nn::Conv2d(Plane(4, 2, 3).padding(1).padding_mode(torch::kReflect)),
           nn::Conv2d(Plane(4, 2, 3).padding({2, 1}).padding_mode(torch::kReplicate)),
           nn::Conv2d(Plane(4, 2, 3).padding(1).padding_mode(torch::kCircular))));
  SPECIMEN("nn.conv3d",
           each(volume(), 1, nn::Conv3d(nn::Conv3dOptions(4, 2, 3).padding(1).stride({1, 2, 3})),
                nn::ConvTranspose3d(nn::ConvTranspose3dOptions(4, 2, 2).stride(2))));
  SPECIMEN("nn.conv_transpose1d",
           plain(nn::ConvTranspose1d(nn::ConvTranspose1dOptions(4, 2, 3).stride(3).dilation(2)),
                 line()));
  SPECIMEN("nn.conv_transpose2d",
           calling(nn::ConvTranspose2d(
                       nn::ConvTranspose2dOptions(4, 6, 3).stride(2).padding(1).groups(2)),
                   {plane()}, [](auto& layer, const Tensors& x) {
                     const Shape wanted{2 * x[0].size(2), 2 * x[0].size(3) - 1};
                     return Tensors{layer->forward(x[0]), layer->forward(x[0], wanted)};
                   }));
  SPECIMEN("nn.unfold",
           each(plane(), 3, nn::Unfold(nn::UnfoldOptions({2, 3})),
                nn::Unfold(nn::UnfoldOptions(2).dilation(2).padding(1).stride({2, 1}))));
  SPECIMEN("nn.fold",
           plain(nn::Fold(nn::FoldOptions({4, 5}, {2, 2}).padding({1, 0}).stride({2, 1})),
                 reals({B, 8, 12})));
  SPECIMEN("nn.pixel_shuffle",
           plain(nn::Sequential(nn::PixelShuffle(2), nn::Conv2d(1, 2, 1), nn::PixelUnshuffle(2)),
                 plane()));
}

inline void add_pooling(Catalog& catalog) {
  SPECIMEN(
      "nn.pool1d",
      each(line(), 5, nn::MaxPool1d(2), nn::AvgPool1d(3), nn::LPPool1d(nn::LPPool1dOptions(2, 3)),
           nn::MaxPool1d(nn::MaxPool1dOptions(3).stride(2).dilation(2).ceil_mode(true)),
           nn::AvgPool1d(nn::AvgPool1dOptions(3).stride(2).padding(1).count_include_pad(false))));
  SPECIMEN("nn.pool2d",
           each(plane(), 3, nn::MaxPool2d(nn::MaxPool2dOptions({3, 2}).padding(1).ceil_mode(true)),
                nn::AvgPool2d(nn::AvgPool2dOptions(3).stride(2).padding(1).ceil_mode(true)),
                nn::AvgPool2d(nn::AvgPool2dOptions(2).divisor_override(3)),
                nn::LPPool2d(nn::LPPool2dOptions(2, 2).stride(1))));
  SPECIMEN("nn.pool3d", each(volume(), 2, nn::MaxPool3d(2), nn::AvgPool3d(2),
                             nn::LPPool3d(nn::LPPool3dOptions(2, 2))));
  SPECIMEN("nn.adaptive_pool1d", each(line(), 1, nn::AdaptiveAvgPool1d(1), nn::AdaptiveAvgPool1d(3),
                                      nn::AdaptiveMaxPool1d(1), nn::AdaptiveMaxPool1d(3)));
  SPECIMEN("nn.adaptive_pool2d",
           each(plane(), 1, nn::AdaptiveAvgPool2d(1), nn::AdaptiveMaxPool2d(1),
                nn::AdaptiveAvgPool2d(nn::AdaptiveAvgPool2dOptions({3, std::nullopt})),
                nn::AdaptiveMaxPool2d(nn::AdaptiveMaxPool2dOptions({2, 5}))));
  SPECIMEN("nn.adaptive_pool3d",
           each(volume(), 1, nn::AdaptiveAvgPool3d(2), nn::AdaptiveMaxPool3d(2)));
  SPECIMEN("nn.unpool1d", unpooled(nn::MaxPool1d(2), nn::MaxUnpool1d(2), line()));
  SPECIMEN("nn.unpool2d", unpooled(nn::MaxPool2d(2), nn::MaxUnpool2d(2), plane()));
  SPECIMEN("nn.unpool3d", unpooled(nn::MaxPool3d(2), nn::MaxUnpool3d(2), volume()));
  // Of two windows, neither is placed at random.
  SPECIMEN("nn.fractional_pool2d",
           plain(nn::FractionalMaxPool2d(nn::FractionalMaxPool2dOptions(2).output_size({{2, 2}})),
                 reals({B, 2, 7, 6})));
  SPECIMEN(
      "nn.fractional_pool3d",
      plain(nn::FractionalMaxPool3d(nn::FractionalMaxPool3dOptions(2).output_size({{2, 2, 2}})),
            reals({B, 2, 5, 6, 5})));
}

inline void add_norms(Catalog& catalog) {
  const auto& tracking = [] {
    return nn::InstanceNormOptions(4).affine(true).track_running_stats(true);
  };
  SPECIMEN(
      "nn.batch_norm",
      each(line(), 2, nn::BatchNorm1d(4), nn::BatchNorm1d(nn::BatchNormOptions(4).affine(false)),
           nn::BatchNorm1d(nn::BatchNormOptions(4).eps(0.1).momentum(0.5)),
           nn::BatchNorm1d(nn::BatchNormOptions(4).track_running_stats(false))));
  SPECIMEN("nn.batch_norm_of_rows", plain(nn::BatchNorm1d(4), reals({B, 4})));
  SPECIMEN("nn.batch_norm_with_no_momentum",
           plain(nn::BatchNorm2d(nn::BatchNormOptions(4).momentum(std::nullopt)), plane()));
  catalog["nn.norms1d"] = [tracking] {
    return each(line(), 3, nn::InstanceNorm1d(4), nn::InstanceNorm1d(tracking()),
                nn::GroupNorm(2, 4),
                nn::LocalResponseNorm(nn::LocalResponseNormOptions(3).alpha(1)));
  };
  catalog["nn.norms2d"] = [tracking] {
    return each(plane(), 2, nn::InstanceNorm2d(4), nn::InstanceNorm2d(tracking()),
                nn::GroupNorm(nn::GroupNormOptions(1, 4).affine(false)),
                nn::LocalResponseNorm(nn::LocalResponseNormOptions(2).alpha(1)));
  };
  SPECIMEN("nn.norms3d", each(volume(), 1, nn::BatchNorm3d(4), nn::InstanceNorm3d(4),
                              nn::LocalResponseNorm(nn::LocalResponseNormOptions(2).alpha(1))));
  SPECIMEN("nn.layer_norm",
           each(reals({B, L, 3, 5}), 1, nn::LayerNorm(nn::LayerNormOptions({5})),
                nn::LayerNorm(nn::LayerNormOptions({3, 5}).eps(0.1)),
                nn::LayerNorm(nn::LayerNormOptions({5}).elementwise_affine(false))));
  SPECIMEN("nn.cross_map_lrn",
           plain(nn::CrossMapLRN2d(nn::CrossMapLRN2dOptions(3).alpha(1)), plane()));
}

nn::Upsample scaling(const std::vector<double>& factors, auto mode,
                     std::optional<bool> align_corners = {}) {
  return nn::Upsample(
      nn::UpsampleOptions().scale_factor(factors).mode(mode).align_corners(align_corners));
}

inline void add_resizing(Catalog& catalog) {
  SPECIMEN("nn.pad1d",
           each(line(), 3, nn::ReflectionPad1d(2),
                nn::ReplicationPad1d(nn::ReplicationPad1dOptions({3, 1})), nn::ZeroPad1d(1),
                nn::ConstantPad1d(nn::ConstantPad1dOptions({-1, 2}, 0.5))));
  SPECIMEN("nn.pad2d",
           each(plane(), 3, nn::ReflectionPad2d(nn::ReflectionPad2dOptions({1, 2, 0, 1})),
                nn::ReplicationPad2d(2), nn::ZeroPad2d(nn::ZeroPad2dOptions({1, 0, -1, 2})),
                nn::ConstantPad2d(nn::ConstantPad2dOptions(1, -2))));
  SPECIMEN("nn.pad3d", each(volume(), 2, nn::ReflectionPad3d(1), nn::ReplicationPad3d(1),
                            nn::ZeroPad3d(1), nn::ConstantPad3d(nn::ConstantPad3dOptions(1, 3))));
  SPECIMEN("nn.upsample1d",
           each(line(), 1, scaling({3}, torch::kNearest), scaling({2}, torch::kLinear, false),
                scaling({2}, torch::kLinear, true)));
  SPECIMEN(
      "nn.upsample2d",
      each(plane(), 1, scaling({2, 2}, torch::kNearest), scaling({2, 3}, torch::kBilinear, false),
           scaling({2, 2}, torch::kBilinear, true), scaling({2, 2}, torch::kBicubic, false),
           nn::Upsample(nn::UpsampleOptions().size(Shape{5, 8})),
           nn::Upsample(
               nn::UpsampleOptions().size(Shape{6, 3}).mode(torch::kBicubic).align_corners(true))));
  SPECIMEN("nn.upsample_by_fractions", each(plane(), 2, scaling({1.5, 0.5}, torch::kNearest),
                                            scaling({0.5, 2.5}, torch::kBilinear, false)));
  SPECIMEN("nn.upsample3d", each(volume(), 1, scaling({2, 1, 2}, torch::kNearest),
                                 scaling({2, 2, 2}, torch::kTrilinear, false)));
}

inline void add_embeddings(Catalog& catalog) {
  using Bag = nn::EmbeddingBagOptions;
  SPECIMEN("nn.embedding",
           each(integers({B, L}, 9), 1, nn::Embedding(9, 3),
                nn::Embedding(nn::EmbeddingOptions(9, 3).padding_idx(2).scale_grad_by_freq(true)),
                nn::Embedding::from_pretrained(torch::randn({9, 2}))));
  SPECIMEN("nn.embedding_with_max_norm",
           plain(nn::Embedding(nn::EmbeddingOptions(9, 3).max_norm(1)), integers({B, L}, 9)));
  SPECIMEN("nn.embedding_bag", each(integers({B, L}, 9), 1, nn::EmbeddingBag(9, 3),
                                    nn::EmbeddingBag(Bag(9, 3).mode(torch::kSum)),
                                    nn::EmbeddingBag(Bag(9, 3).mode(torch::kMax)),
                                    nn::EmbeddingBag(Bag(9, 3).padding_idx(2))));
  SPECIMEN(
      "nn.embedding_bag_with_offsets",
      calling(
          nn::EmbeddingBag(Bag(9, 3).mode(torch::kSum)),
          {integers({L}, 9), reals({L}),
           Input{{B}, [](const Shape& sizes) { return torch::arange(sizes[0]).clamp_max(2); }}},
          [](auto& bag, const Tensors& x) { return bag->forward(x[0], x[2], x[1]); }, 3));
}

inline void add_layers(Catalog& catalog) {
  add_activations(catalog);
  add_convolutions(catalog);
  add_pooling(catalog);
  add_norms(catalog);
  add_resizing(catalog);
  add_embeddings(catalog);
}

}  // namespace specimens
