#include "firesteel/formats/onnx/layers/layer_parts.h"

namespace firesteel::detail::onnx {
namespace {

// Of one direction of one layer. All but the first two may be no wire.
struct CellWeights {
  Wire input;
  Wire hidden;
  Wire input_bias;
  Wire hidden_bias;
  Wire projection;
};

Wires split_gates(const Wire& x, int count) {
  Wires gates = op_results("Split", {x}, count, {{"axis", -1}, {"num_outputs", count}});
  for (Wire& gate : gates) gate = gate.with_rank(x.rank());
  return gates;
}

// The next hidden state and, for an LSTM, the next cell state.
Wires cell_step(std::string_view name, const Wire& x, const Wires& state,
                const CellWeights& weights) {
  const auto sigmoid = [](const Wire& gate) { return op("Sigmoid", {gate}); };
  const Wire from_input = linear_layer(x, weights.input, weights.input_bias);
  const Wire from_state = linear_layer(state[0], weights.hidden, weights.hidden_bias);
  if (name.starts_with("rnn"))
    return {op(name.starts_with("rnn_relu") ? "Relu" : "Tanh", {from_input + from_state})};
  if (name.starts_with("gru")) {
    const Wires a = split_gates(from_input, 3);
    const Wires b = split_gates(from_state, 3);
    const Wire fresh = op("Tanh", {a[2] + sigmoid(a[0] + b[0]) * b[2]});
    return {fresh + sigmoid(a[1] + b[1]) * (state[0] - fresh)};
  }
  const Wires gates = split_gates(from_input + from_state, 4);
  const Wire cell = sigmoid(gates[1]) * state[1] + sigmoid(gates[0]) * op("Tanh", {gates[2]});
  const Wire hidden = sigmoid(gates[3]) * op("Tanh", {cell});
  return {weights.projection ? linear_layer(hidden, weights.projection, {}) : hidden, cell};
}

Wires initial_state(const OpCall& call, ScalarType dtype) {
  Wires state = call.is_list("hx") ? call.tensors("hx") : Wires{call.tensor("hx")};
  for (Wire& part : state) part = cast(part, dtype);
  return state;
}

Wires recurrent_cell(const OpCall& call) {
  const Wire x = runnable(call.self());
  const auto weight = [&](std::string_view name) { return call.tensor(name, x.dtype()); };
  return cell_step(call.name(), x, initial_state(call, x.dtype()),
                   {weight("w_ih"), weight("w_hh"), weight("b_ih"), weight("b_hh"), {}});
}

// By step and sample: whether the sample lasts that long.
Wire is_running(const Wire& steps, const Wire& lengths) {
  return less(unsqueeze(iota(steps), {1}), lengths);
}

// A layer takes `x` by step and sample, a state with a row for each direction, and the samples'
// lengths if they differ. It returns its output like `x`, and then its last state.
struct RecurrentLayer {
  std::string_view name;
  std::vector<CellWeights> directions;

  Wires run(const Wire& x, const Wires& state, const Wire& lengths) const {
    return directions[0].projection ? by_scan(x, state, lengths) : by_operator(x, state, lengths);
  }

  // With the gates in ONNX's order, and a row for each direction.
  Wire stacked(Wire CellWeights::* member, int64_t width) const {
    const Ints order = name == "lstm" ? Ints{0, 3, 1, 2} : name == "gru" ? Ints{1, 0, 2} : Ints{0};
    Wires rows;
    for (const CellWeights& weights : directions) {
      Wires gates;
      for (const int64_t gate : order)
        gates.push_back(slice(weights.*member, 0, gate * width, (gate + 1) * width));
      rows.push_back(unsqueeze(concat(gates, 0), {0}));
    }
    return concat(rows, 0);
  }

  Wires by_operator(const Wire& x, const Wires& state, const Wire& lengths) const {
    const int64_t width = directions[0].hidden.size(1);
    if (width == kDynamic) refuse("the hidden size must be fixed");
    Wires inputs{x,
                 stacked(&CellWeights::input, width),
                 stacked(&CellWeights::hidden, width),
                 {},
                 lengths ? cast(lengths, c10::kInt) : Wire()};
    if (directions[0].input_bias) {
      inputs[3] = concat(
          {stacked(&CellWeights::input_bias, width), stacked(&CellWeights::hidden_bias, width)}, 1);
    }
    inputs.insert(inputs.end(), state.begin(), state.end());
    OnnxAttributes attributes{{"hidden_size", width},
                              {"direction", directions.size() == 2 ? "bidirectional" : "forward"}};
    if (name == "gru") attributes.emplace_back("linear_before_reset", 1);
    if (name == "rnn_relu")
      attributes.emplace_back("activations", std::vector<std::string>(directions.size(), "Relu"));
    const char* type = name == "lstm" ? "LSTM" : name == "gru" ? "GRU" : "RNN";
    Wires results = op_results(type, inputs, 1 + state.size(), attributes);
    const Wire output = results[0].with_rank(4);
    for (Wire& result : results) result = result.with_rank(3);
    results[0] =
        directions.size() == 1 ? squeeze(output, {1}) : flatten(transpose(output, 1, 2), 2);
    return results;
  }

  // ONNX's LSTM has no projection.
  Wires by_scan(const Wire& x, const Wires& state, const Wire& lengths) const {
    const Wire steps = size_of(x, 0);
    const Wire runs = unsqueeze(is_running(steps, lengths ? lengths : steps), {2});
    std::vector<Wires> parts(3);
    for (int64_t back = 0; back < std::ssize(directions); ++back) {
      const Wire hidden = select(state[0], 0, back);
      const Wire cell = select(state[1], 0, back);
      const NestedGraph body =
          nested({hidden, cell, select(x, 0, 0), select(runs, 0, 0)}, [&](const Wires& in) {
            const Wires next = cell_step(name, in[2], in, directions[back]);
            return Wires{where(in[3], next[0], in[0]), where(in[3], next[1], in[1]), next[0]};
          });
      const Wires results = op_results("Scan", {hidden, cell, x, runs}, 3,
                                       {{"body", body},
                                        {"num_scan_inputs", 2},
                                        {"scan_input_directions", Ints{back, back}},
                                        {"scan_output_directions", Ints{back}}});
      parts[0].push_back(results[2].with_rank(3));
      for (const size_t i : {0, 1}) parts[i + 1].push_back(unsqueeze(results[i].with_rank(2), {0}));
    }
    return {concat(parts[0], 2), concat(parts[1], 0), concat(parts[2], 0)};
  }
};

// A packed sequence has the steps one after the other, each with the samples that last so long.
Wire pack_steps(const Wire& x, const Wire& lengths) {
  const Wire runs = flatten(is_running(size_of(x, 0), lengths));
  return op("Compress", {flatten(x, 0, 1), runs}, {{"axis", 0}}).with_rank(x.rank() - 1);
}

// The samples' lengths from the steps' batch sizes, or the other way round.
Wire conjugate(const Wire& counts) {
  return sum_over(cast(is_running(select(counts, 0, 0), counts), c10::kLong), {1});
}

// By step and sample. What follows a sample's end is of no use.
Wire unpack_steps(const Wire& data, const Wire& batch_sizes) {
  const Wire starts = op("CumSum", {batch_sizes, integer(0)}, {{"exclusive", 1}}).with_rank(1);
  const Wire places = unsqueeze(starts, {1}) + iota(select(batch_sizes, 0, 0));
  return take(data, 0, minimum(places, size_of(data, 0) - 1));
}

Wire swap_if_batch_first(const OpCall& call, const Wire& x) {
  return call.has("batch_first") && call.flag("batch_first") ? transpose(x, 0, 1) : x;
}

Wires pack_sequence(const OpCall& call) {
  const Wire lengths = call.tensor("lengths");
  return {pack_steps(swap_if_batch_first(call, call.self()), lengths), conjugate(lengths)};
}

Wires pad_packed_sequence(const OpCall& call) {
  const Wire batch_sizes = call.tensor("batch_sizes");
  const Wire lengths = conjugate(batch_sizes);
  const Wire missing = maximum(call.tensor("total_length") - size_of(batch_sizes, 0), 0);
  const Wire x = pad_dim(unpack_steps(call.self(), batch_sizes), 0, 0, missing);
  const Wire runs = with_trailing_ones(is_running(size_of(x, 0), lengths), x.rank() - 2);
  return {swap_if_batch_first(call, where(runs, x, call.tensor("padding_value", x.dtype()))),
          lengths};
}

std::vector<RecurrentLayer> read_layers(const OpCall& call, ScalarType dtype) {
  const Wires parameters = call.tensors("params");
  const size_t directions = call.flag("bidirectional") ? 2 : 1;
  std::vector<RecurrentLayer> layers(call.integer("num_layers"), {call.name(), {}});
  const bool projects = parameters.size() / (layers.size() * directions) % 2 == 1;
  size_t used = 0;
  const auto next = [&](bool exists) {
    return exists ? cast(parameters.at(used++), dtype) : Wire();
  };
  const bool has_biases = call.flag("has_biases");
  for (RecurrentLayer& layer : layers) {
    while (layer.directions.size() < directions) {
      layer.directions.push_back(
          {next(true), next(true), next(has_biases), next(has_biases), next(projects)});
    }
  }
  return layers;
}

Wires recurrent(const OpCall& call) {
  Wire x = swap_if_batch_first(call, runnable_without_double(call.self()));
  Wire lengths;
  if (call.has("batch_sizes")) {
    lengths = conjugate(call.tensor("batch_sizes"));
    x = unpack_steps(x, call.tensor("batch_sizes"));
  }
  const Wires initial = initial_state(call, x.dtype());
  std::vector<Wires> last(initial.size());
  int64_t row = 0;
  for (const RecurrentLayer& layer : read_layers(call, x.dtype())) {
    if (row > 0 && call.flag("train")) x = dropout_layer(x, call.tensor("dropout", c10::kDouble));
    const int64_t end = row + std::ssize(layer.directions);
    Wires state;
    for (const Wire& part : initial) state.push_back(slice(part, 0, row, end));
    const Wires results = layer.run(x, state, lengths);
    x = results[0];
    for (size_t i = 0; i < last.size(); ++i) last[i].push_back(results[i + 1]);
    row = end;
  }
  Wires results{lengths ? pack_steps(x, lengths) : swap_if_batch_first(call, x)};
  for (const Wires& rows : last) results.push_back(concat(rows, 0));
  return results;
}

}  // namespace

void add_recurrent_rules(RuleTable& rules) {
  rules.add("lstm gru rnn_tanh rnn_relu", recurrent);
  rules.add("lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell", recurrent_cell);
  rules.add("_pack_padded_sequence", pack_sequence);
  rules.add("_pad_packed_sequence", pad_packed_sequence);
}

}  // namespace firesteel::detail::onnx
