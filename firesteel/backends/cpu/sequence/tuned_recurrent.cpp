// LibTorch's `lstm`, `gru`, `rnn_tanh` and `rnn_relu`, as a stack of Firesteel's layers. A call
// with projections or wrong sizes stays with LibTorch.

#include <ATen/ATen.h>
#include <ATen/ops/gru_native.h>
#include <ATen/ops/lstm_native.h>
#include <ATen/ops/rnn_relu_native.h>
#include <ATen/ops/rnn_tanh_native.h>

#include <algorithm>
#include <numeric>

#include "firesteel/backends/cpu/matmul.h"
#include "firesteel/backends/cpu/sequence/own_operator.h"
#include "firesteel/backends/cpu/sequence/recurrent_layer.h"

namespace firesteel::detail::cpu {
namespace {

bool is_ordinary_float(const at::Tensor& tensor) {
  return is_ordinary(tensor) && is_plain_float(tensor);
}

struct RecurrentStack {
  CellKind kind;
  at::TensorList states;  ///< The hidden one, and an LSTM's cell.
  at::TensorList weights;
  bool has_biases;
  int64_t layers;
  double dropout;
  int64_t directions;

  int64_t weights_in_layer() const { return has_biases ? 4 : 2; }

  bool takes(int64_t batch, int64_t features) const {
    if (states.size() != (kind == CellKind::lstm ? 2U : 1U) ||
        !std::ranges::all_of(states, is_ordinary_float) ||
        !std::ranges::all_of(weights, is_ordinary_float) || states[0].dim() != 3 ||
        std::ssize(weights) != layers * directions * weights_in_layer()) {
      return false;
    }
    const int64_t width = states[0].size(2);
    for (const at::Tensor& state : states) {
      if (!state.sizes().equals({layers * directions, batch, width})) return false;
    }
    const int64_t gates = std::array{4, 3, 1, 1}[static_cast<size_t>(kind)];
    for (int64_t i = 0; i < std::ssize(weights); ++i) {
      const int64_t place = i % weights_in_layer();
      const int64_t inputs = i < directions * weights_in_layer() ? features : directions * width;
      const std::array sizes{gates * width, place == 0 ? inputs : width};
      if (weights[i].sizes() != at::IntArrayRef(sizes).slice(0, place < 2 ? 2 : 1)) return false;
    }
    return true;
  }

  LayerDirection layer(int64_t index, const at::Tensor& rows, at::IntArrayRef sizes) const {
    const at::Tensor* const own = &weights[index * weights_in_layer()];
    return {.kind = kind,
            .reverse = index % directions == 1,
            .sizes = sizes,
            .input = rows,
            .hidden = states[0][index],
            .cell = states.size() > 1 ? states[1][index] : at::Tensor(),
            .input_weight = own[0],
            .hidden_weight = own[1],
            .input_bias = has_biases ? own[2] : at::Tensor(),
            .hidden_bias = has_biases ? own[3] : at::Tensor()};
  }

  /// The outputs, the last hidden states and an LSTM's last cells.
  std::vector<at::Tensor> run(at::Tensor rows, at::IntArrayRef sizes) const {
    std::vector<std::vector<at::Tensor>> last_states(states.size());
    for (int64_t level = 0; level < layers; ++level) {
      if (level > 0 && dropout != 0) rows = at::dropout(rows, dropout, /*train=*/true);
      std::vector<at::Tensor> outs;
      for (int64_t direction = 0; direction < directions; ++direction) {
        const auto results = run_layer(layer(level * directions + direction, rows, sizes));
        outs.push_back(results[0]);
        for (size_t i = 0; i < states.size(); ++i) last_states[i].push_back(results[i + 1]);
      }
      rows = directions == 1 ? outs[0] : at::cat(outs, 1);
    }
    std::vector results{rows};
    for (const auto& last : last_states) results.push_back(at::stack(last));
    return results;
  }
};

/// The two operators for one kind of cell.
template <CellKind kKind>
struct RecurrentKind {
  static constexpr bool kHasCell = kKind == CellKind::lstm;
  using States = std::conditional_t<kHasCell, at::TensorList, const at::Tensor&>;
  using Results = std::conditional_t<kHasCell, std::tuple<at::Tensor, at::Tensor, at::Tensor>,
                                     std::tuple<at::Tensor, at::Tensor>>;

  static Results as_tuple(const std::vector<at::Tensor>& results) {
    if constexpr (kHasCell) {
      return {results[0], results[1], results[2]};
    } else {
      return {results[0], results[1]};
    }
  }

  static std::optional<Results> padded(const at::Tensor& input, States states,
                                       at::TensorList weights, bool has_biases, int64_t layers,
                                       double dropout, bool train, bool bidirectional,
                                       bool batch_first) {
    const RecurrentStack stack{
        kKind, states, weights, has_biases, layers, train ? dropout : 0, bidirectional ? 2 : 1};
    if (!is_ordinary_float(input) || input.dim() != 3 ||
        !stack.takes(input.size(batch_first ? 0 : 1), input.size(2))) {
      return std::nullopt;
    }
    const at::Tensor steps = batch_first ? input.transpose(0, 1) : input;
    auto results = stack.run(steps.flatten(0, 1), std::vector(steps.size(0), steps.size(1)));
    results[0] = at::_unsafe_view(results[0], {steps.size(0), steps.size(1), -1});
    if (batch_first) results[0] = results[0].transpose(0, 1);
    return as_tuple(results);
  }

  static std::optional<Results> packed(const at::Tensor& rows, const at::Tensor& batch_sizes,
                                       States states, at::TensorList weights, bool has_biases,
                                       int64_t layers, double dropout, bool train,
                                       bool bidirectional) {
    if (!is_ordinary_float(rows) || rows.dim() != 2 || !is_ordinary(batch_sizes) ||
        batch_sizes.scalar_type() != at::kLong || batch_sizes.dim() != 1 ||
        !batch_sizes.is_contiguous()) {
      return std::nullopt;
    }
    const at::IntArrayRef sizes(batch_sizes.const_data_ptr<int64_t>(), batch_sizes.numel());
    const RecurrentStack stack{
        kKind, states, weights, has_biases, layers, train ? dropout : 0, bidirectional ? 2 : 1};
    if (std::reduce(sizes.begin(), sizes.end()) != rows.size(0) || sizes.back() < 1 ||
        !std::ranges::is_sorted(sizes, std::greater()) || !stack.takes(sizes[0], rows.size(1))) {
      return std::nullopt;
    }
    return as_tuple(stack.run(rows, sizes));
  }
};

TORCH_LIBRARY_FRAGMENT(aten, library) {
  namespace ops = at::_ops;
  using Lstm = RecurrentKind<CellKind::lstm>;
  using Gru = RecurrentKind<CellKind::gru>;
  using Tanh = RecurrentKind<CellKind::tanh>;
  using Relu = RecurrentKind<CellKind::relu>;
  ReplacedLayer<ops::lstm_input, Lstm::padded, at::native::lstm>::add_to(library);
  ReplacedLayer<ops::lstm_data, Lstm::packed, at::native::lstm>::add_to(library);
  ReplacedLayer<ops::gru_input, Gru::padded, at::native::gru>::add_to(library);
  ReplacedLayer<ops::gru_data, Gru::packed, at::native::gru>::add_to(library);
  ReplacedLayer<ops::rnn_tanh_input, Tanh::padded, at::native::rnn_tanh>::add_to(library);
  ReplacedLayer<ops::rnn_tanh_data, Tanh::packed, at::native::rnn_tanh>::add_to(library);
  ReplacedLayer<ops::rnn_relu_input, Relu::padded, at::native::rnn_relu>::add_to(library);
  ReplacedLayer<ops::rnn_relu_data, Relu::packed, at::native::rnn_relu>::add_to(library);
}

}  // namespace
}  // namespace firesteel::detail::cpu
