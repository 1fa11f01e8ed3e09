#pragma once

// LibTorch's modules of several inputs: recurrent layers, attention, distances and losses.

#include "tests/exporter/models/specimen.h"

namespace specimens {

inline Tensors all_of(const Tensor& output) { return {output}; }
inline Tensors all_of(const std::tuple<Tensor, Tensor>& outputs) {
  return {std::get<0>(outputs), std::get<1>(outputs)};
}
inline Tensors all_of(const std::tuple<Tensor, std::tuple<Tensor, Tensor>>& outputs) {
  const auto& [hidden, cell] = std::get<1>(outputs);
  return {std::get<0>(outputs), hidden, cell};
}

template <class Holder>
Specimen with_no_state(const Holder& layer, Input input) {
  return calling(layer, {std::move(input)},
                 [](Holder& cell, const Tensors& x) { return all_of(cell->forward(x[0])); });
}

template <class Holder>
Specimen with_state(const Holder& layer, Input input, Input state) {
  return calling(layer, {std::move(input), std::move(state)},
                 [](Holder& cell, const Tensors& x) { return all_of(cell->forward(x[0], x[1])); });
}

template <class Holder>
Specimen with_two_states(const Holder& layer, Input input, const Input& state) {
  return calling(layer, {std::move(input), state, state}, [](Holder& cell, const Tensors& x) {
    return all_of(cell->forward(x[0], std::tuple(x[1], x[2])));
  });
}

inline void add_recurrent_layers(Catalog& catalog) {
  SPECIMEN("nn.rnn",
           with_no_state(nn::RNN(nn::RNNOptions(3, 5).batch_first(true)), reals({B, L, 3})));
  SPECIMEN(
      "nn.rnn_with_relu",
      with_state(nn::RNN(nn::RNNOptions(3, 5).nonlinearity(torch::kReLU).num_layers(2).bias(false)),
                 reals({L, B, 3}), reals({2, B, 5})));
  SPECIMEN("nn.gru",
           with_no_state(nn::GRU(nn::GRUOptions(3, 5).batch_first(true).num_layers(2).dropout(0.3)),
                         reals({B, L, 3})));
  SPECIMEN("nn.gru_both_ways", with_state(nn::GRU(nn::GRUOptions(3, 5).bidirectional(true)),
                                          reals({L, B, 3}), reals({2, B, 5})));
  SPECIMEN("nn.lstm",
           with_no_state(nn::LSTM(nn::LSTMOptions(3, 5).batch_first(true)), reals({B, L, 3})));
  SPECIMEN("nn.lstm_both_ways",
           with_two_states(
               nn::LSTM(nn::LSTMOptions(3, 5).bidirectional(true).num_layers(2).dropout(0.3)),
               reals({L, B, 3}), reals({4, B, 5})));
  SPECIMEN("nn.lstm_with_projection",
           with_no_state(nn::LSTM(nn::LSTMOptions(3, 5).proj_size(2)), reals({L, B, 3})));
  SPECIMEN("nn.lstm_of_packed_sequences",
           calling(nn::LSTM(nn::LSTMOptions(3, 5).batch_first(true)),
                   {reals({B, 4, 3}), integers({B}, 5, 1)}, [](auto& lstm, const Tensors& x) {
                     const auto packed =
                         nn::utils::rnn::pack_padded_sequence(x[0], x[1].cpu(), true, false);
                     return std::get<0>(std::get<1>(lstm->forward_with_packed_input(packed)));
                   }));
  SPECIMEN("nn.rnn_cell", with_no_state(nn::RNNCell(3, 5), reals({B, 3})));
  SPECIMEN("nn.rnn_cell_with_relu",
           with_state(nn::RNNCell(nn::RNNCellOptions(3, 5).nonlinearity(torch::kReLU)),
                      reals({B, 3}), reals({B, 5})));
  SPECIMEN("nn.gru_cell", with_state(nn::GRUCell(3, 5), reals({B, 3}), reals({B, 5})));
  SPECIMEN("nn.lstm_cell", with_two_states(nn::LSTMCell(3, 5), reals({B, 3}), reals({B, 5})));
}

inline Tensor causal_mask(const Tensor& sequence) {
  return nn::TransformerImpl::generate_square_subsequent_mask(sequence.size(0))
      .to(sequence.device());
}

inline void add_attention(Catalog& catalog) {
  using Attention = nn::MultiheadAttentionOptions;
  SPECIMEN("nn.self_attention",
           calling(nn::MultiheadAttention(Attention(8, 2).dropout(0.2)),
                   {reals({L, B, 8}), padding({B, L})}, [](auto& layer, const Tensors& x) {
                     return all_of(layer->forward(x[0], x[0], x[0], x[1], true, causal_mask(x[0])));
                   }));
  SPECIMEN(
      "nn.cross_attention",
      calling(nn::MultiheadAttention(8, 2), {reals({L, B, 8}), reals({W, B, 8}), reals({L, W})},
              [](auto& layer, const Tensors& x) {
                return all_of(layer->forward(x[0], x[1], x[1], {}, true, x[2], false));
              }));
  SPECIMEN(
      "nn.attention_of_three_inputs",
      calling(
          nn::MultiheadAttention(8, 2), {reals({L, B, 8}), reals({L, B, 8}), reals({L, B, 8})},
          [](auto& layer, const Tensors& x) { return all_of(layer->forward(x[0], x[1], x[2])); }));
  SPECIMEN("nn.attention_with_more_keys",
           calling(nn::MultiheadAttention(
                       Attention(8, 4).kdim(3).vdim(3).add_bias_kv(true).add_zero_attn(true)),
                   {reals({L, B, 8}), reals({W, B, 3}), reals({W, B, 3}), padding({B, W})},
                   [](auto& layer, const Tensors& x) {
                     return std::get<0>(layer->forward(x[0], x[1], x[2], x[3], false));
                   }));
  SPECIMEN(
      "nn.encoder",
      calling(
          nn::TransformerEncoder(nn::TransformerEncoderOptions(
              nn::TransformerEncoderLayerOptions(8, 2).dim_feedforward(12).activation(torch::kGELU),
              2)),
          {reals({L, B, 8}), padding({B, L})},
          [](auto& encoder, const Tensors& x) { return encoder->forward(x[0], {}, x[1]); }));
  SPECIMEN("nn.transformer",
           calling(nn::Transformer(nn::TransformerOptions(8, 2, 1, 1).dim_feedforward(12)),
                   {reals({W, B, 8}), reals({L, B, 8}), padding({B, W})},
                   [](auto& model, const Tensors& x) {
                     return model->forward(x[0], x[1], {}, causal_mask(x[1]), {}, x[2], {}, x[2]);
                   }));
}

inline Input scores() { return reals({B, 5}); }

/// Each of these losses on the same prediction and target.
template <class... Holders>
Specimen losses(const Input& prediction, const Input& target, const Holders&... all) {
  const Parts parts;
  std::vector<std::function<Tensors(const Tensors&)>> calls{
      of_two(parts.add(all), prediction, target).forward...};
  const auto forward = [calls](const Tensors& x) {
    Tensors outputs;
    for (const auto& call : calls) outputs.push_back(call(x)[0]);
    return outputs;
  };
  return {parts.module, forward, {prediction, target}};
}

inline void add_losses(Catalog& catalog) {
  using torch::kNone, torch::kSum;
  using Entropy = nn::CrossEntropyLossOptions;
  SPECIMEN("nn.bilinear", of_two(nn::Bilinear(3, 4, 2), reals({B, L, 3}), reals({B, L, 4})));
  SPECIMEN("nn.distances",
           losses(scores(), scores(), nn::CosineSimilarity(), nn::PairwiseDistance(),
                  nn::PairwiseDistance(nn::PairwiseDistanceOptions().p(1).keepdim(true))));
  SPECIMEN("nn.regression_losses",
           losses(scores(), scores(), nn::L1Loss(), nn::L1Loss(kNone), nn::MSELoss(),
                  nn::MSELoss(kSum), nn::SmoothL1Loss(nn::SmoothL1LossOptions().beta(0.5)),
                  nn::HuberLoss(nn::HuberLossOptions().delta(0.7).reduction(kNone))));
  SPECIMEN(
      "nn.losses_of_fractions",
      losses(fractions({B, 5}), fractions({B, 5}), nn::BCELoss(), nn::BCEWithLogitsLoss(),
             nn::BCELoss(nn::BCELossOptions().weight(torch::rand(5)).reduction(kSum)),
             nn::BCEWithLogitsLoss(
                 nn::BCEWithLogitsLossOptions().pos_weight(torch::rand(5)).weight(torch::rand(5))),
             nn::KLDivLoss(torch::kBatchMean),
             nn::KLDivLoss(nn::KLDivLossOptions(kSum).log_target(true)), nn::PoissonNLLLoss(),
             nn::PoissonNLLLoss(nn::PoissonNLLLossOptions().log_input(false).full(true)),
             nn::MultiLabelSoftMarginLoss(), nn::CrossEntropyLoss()));
  SPECIMEN("nn.losses_of_classes",
           losses(scores(), integers({B}, 5), nn::CrossEntropyLoss(), nn::NLLLoss(),
                  nn::CrossEntropyLoss(Entropy().weight(torch::rand(5)).label_smoothing(0.1)),
                  nn::NLLLoss(nn::NLLLossOptions().ignore_index(1).reduction(kNone))));
  SPECIMEN("nn.losses_of_pixels",
           losses(reals({B, 5, L, W}), integers({B, L, W}, 5), nn::NLLLoss(),
                  nn::CrossEntropyLoss(Entropy().ignore_index(2).reduction(kSum))));
  SPECIMEN("nn.losses_of_signs",
           losses(scores(), signs({B, 5}), nn::HingeEmbeddingLoss(), nn::SoftMarginLoss()));
  SPECIMEN("nn.multi_margin_loss",
           losses(scores(), integers({B}, 5), nn::MultiMarginLoss(),
                  nn::MultiMarginLoss(nn::MultiMarginLossOptions().p(2).weight(torch::rand(5)))));
  SPECIMEN("nn.multi_label_margin_loss",
           of_two(nn::MultiLabelMarginLoss(), scores(), integers({B, 5}, 5, -1)));
  SPECIMEN("nn.cosine_embedding_loss",
           of_three(nn::CosineEmbeddingLoss(), scores(), scores(), signs({B})));
  SPECIMEN("nn.margin_ranking_loss",
           of_three(nn::MarginRankingLoss(), reals({B}), reals({B}), signs({B})));
  SPECIMEN("nn.triplet_loss",
           of_three(nn::TripletMarginLoss(nn::TripletMarginLossOptions().swap(true)), scores(),
                    scores(), scores()));
  SPECIMEN("nn.triplet_loss_with_distance",
           of_three(nn::TripletMarginWithDistanceLoss(), scores(), scores(), scores()));
  SPECIMEN("nn.ctc_loss", calling(nn::CTCLoss(),
                                  {reals({8, B, 5}), integers({B, 3}, 5, 1), integers({B}, 9, 6),
                                   integers({B}, 4, 1)},
                                  [](auto& loss, const Tensors& x) {
                                    return loss(x[0].log_softmax(2), x[1], x[2], x[3]);
                                  }));
  SPECIMEN("nn.adaptive_softmax",
           calling(nn::AdaptiveLogSoftmaxWithLoss(
                       nn::AdaptiveLogSoftmaxWithLossOptions(8, 10, {3, 6}).div_value(2)),
                   {reals({B, 8})},
                   [](auto& layer, const Tensors& x) { return layer->log_prob(x[0]); }));
}

}  // namespace specimens
