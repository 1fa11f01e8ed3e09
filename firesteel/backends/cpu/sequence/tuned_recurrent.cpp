// LibTorch's `lstm`, `gru`, `rnn_tanh` and `rnn_relu`, as a stack of Firesteel's layers. A call
// with packed sequences, projections or wrong sizes stays with LibTorch.

#include <ATen/ATen.h>
#include <ATen/ops/gru_native.h>
#include <ATen/ops/lstm_native.h>
#include <ATen/ops/rnn_relu_native.h>
#include <ATen/ops/rnn_tanh_native.h>

#include <algorithm>

#include "firesteel/backends/cpu/matmul.h"
#include "firesteel/backends/cpu/sequence/own_operator.h"
#include "firesteel/backends/cpu/sequence/recurrent_layer.h"

namespace firesteel::detail::cpu {
namespace {

struct RecurrentStack {
  CellKind kind;
  int64_t gates;
  const at::Tensor& input;
  at::TensorList states;  ///< The hidden one, and an LSTM's cell.
  at::TensorList weights;
  bool has_biases;
  int64_t layers;
  double dropout;
  int64_t directions;
  bool batch_first;

  int64_t weights_in_layer() const { return has_biases ? 4 : 2; }

  bool suits_kernels() const {
    const auto is_plain = [](const at::Tensor& it) {
      return is_ordinary(it) && is_plain_float(it);
    };
    if (!is_plain(input) || input.dim() != 3 || !std::ranges::all_of(states, is_plain) ||
        !std::ranges::all_of(weights, is_plain) || states[0].dim() != 3 ||
        std::ssize(weights) != layers * directions * weights_in_layer()) {
      return false;
    }
    const int64_t width = states[0].size(2);
    for (const at::Tensor& state : states) {
      if (!state.sizes().equals({layers * directions, input.size(batch_first ? 0 : 1), width}))
        return false;
    }
    for (int64_t i = 0; i < std::ssize(weights); ++i) {
      const int64_t place = i % weights_in_layer();
      const int64_t inputs =
          i < directions * weights_in_layer() ? input.size(2) : directions * width;
      const std::array sizes{gates * width, place == 0 ? inputs : width};
      if (weights[i].sizes() != at::IntArrayRef(sizes).slice(0, place < 2 ? 2 : 1)) return false;
    }
    return true;
  }

  RecurrentLayer layer(int64_t index) const {
    const at::Tensor* const own = &weights[index * weights_in_layer()];
    return {.kind = kind,
            .reverse = index % directions == 1,
            .hidden = states[0][index],
            .cell = states.size() > 1 ? states[1][index] : at::Tensor(),
            .input_weight = own[0],
            .hidden_weight = own[1],
            .input_bias = has_biases ? own[2] : at::Tensor(),
            .hidden_bias = has_biases ? own[3] : at::Tensor()};
  }

  /// The outputs, the last hidden states and an LSTM's last cells.
  std::tuple<at::Tensor, at::Tensor, at::Tensor> run() const {
    at::Tensor steps = (batch_first ? input.transpose(0, 1) : input).contiguous();
    std::vector<at::Tensor> hiddens;
    std::vector<at::Tensor> cells;
    for (int64_t level = 0; level < layers; ++level) {
      if (level > 0 && dropout != 0) steps = at::dropout(steps, dropout, /*train=*/true);
      std::vector<at::Tensor> outs;
      for (int64_t direction = 0; direction < directions; ++direction) {
        const auto [out, cell] = run_layer(layer(level * directions + direction), steps);
        outs.push_back(out);
        hiddens.push_back(out[direction == 0 ? -1 : 0]);
        cells.push_back(cell);
      }
      steps = directions == 1 ? outs[0] : at::cat(outs, 2);
    }
    return {batch_first ? steps.transpose(0, 1) : steps, at::stack(hiddens),
            kind == CellKind::lstm ? at::stack(cells) : at::Tensor()};
  }
};

std::optional<std::tuple<at::Tensor, at::Tensor, at::Tensor>> try_lstm(
    const at::Tensor& input, at::TensorList states, at::TensorList weights, bool has_biases,
    int64_t layers, double dropout, bool train, bool bidirectional, bool batch_first) {
  const RecurrentStack stack{CellKind::lstm,
                             4,
                             input,
                             states,
                             weights,
                             has_biases,
                             layers,
                             train ? dropout : 0,
                             bidirectional ? 2 : 1,
                             batch_first};
  if (states.size() != 2 || !stack.suits_kernels()) return std::nullopt;
  return stack.run();
}

template <CellKind kKind>
std::optional<std::tuple<at::Tensor, at::Tensor>> try_without_cell(
    const at::Tensor& input, const at::Tensor& hidden, at::TensorList weights, bool has_biases,
    int64_t layers, double dropout, bool train, bool bidirectional, bool batch_first) {
  const RecurrentStack stack{kKind,
                             kKind == CellKind::gru ? 3 : 1,
                             input,
                             hidden,
                             weights,
                             has_biases,
                             layers,
                             train ? dropout : 0,
                             bidirectional ? 2 : 1,
                             batch_first};
  if (!stack.suits_kernels()) return std::nullopt;
  const auto [out, last, no_cell] = stack.run();
  return std::tuple(out, last);
}

TORCH_LIBRARY_FRAGMENT(aten, library) {
  using namespace at::_ops;
  ReplacedLayer<lstm_input, try_lstm, at::native::lstm>::add_to(library, "lstm.input");
  ReplacedLayer<gru_input, try_without_cell<CellKind::gru>, at::native::gru>::add_to(library,
                                                                                     "gru.input");
  ReplacedLayer<rnn_tanh_input, try_without_cell<CellKind::tanh>, at::native::rnn_tanh>::add_to(
      library, "rnn_tanh.input");
  ReplacedLayer<rnn_relu_input, try_without_cell<CellKind::relu>, at::native::rnn_relu>::add_to(
      library, "rnn_relu.input");
}

}  // namespace
}  // namespace firesteel::detail::cpu
