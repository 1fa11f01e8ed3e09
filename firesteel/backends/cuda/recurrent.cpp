#include "firesteel/backends/cuda/recurrent.h"

#include <ATen/ATen.h>
#include <torch/library.h>

namespace firesteel::detail::cuda {
namespace {

// A layer's weights are only a part of the stack's flat buffer, so cuDNN copies them. LibTorch
// would advise `flatten_parameters` in every call, which does not help.
class WithoutFlatteningAdvice final : c10::WarningHandler {
  void process(const c10::Warning& warning) override {
    if (warning.msg().find("flatten_parameters") == std::string::npos) outer_->process(warning);
  }

  c10::WarningHandler* outer_ = c10::WarningUtils::get_warning_handler();
  c10::WarningUtils::WarningHandlerGuard handling_{this};
};

class RecurrentCall {
 public:
  RecurrentCall(const c10::OperatorHandle& op, c10::ArrayRef<c10::IValue> arguments)
      : op_(op), arguments_(arguments.vec()) {}

  c10::IValue& operator[](std::string_view name) {
    return arguments_.at(op_.schema().argumentIndexWithName(name).value());
  }
  c10::IValue& input() { return arguments_[0]; }
  bool is_batch_first() {
    return op_.operator_name().overload_name == "input" && (*this)["batch_first"].toBool();
  }

  /// An LSTM has two, and the others one.
  std::vector<at::Tensor> states() {
    const c10::IValue& given = (*this)["hx"];
    return given.isTensor() ? std::vector{given.toTensor()} : given.toTensorVector();
  }
  void set_states(const std::vector<at::Tensor>& states) {
    c10::IValue& given = (*this)["hx"];
    given = given.isTensor() ? c10::IValue(states[0]) : c10::IValue(states);
  }

  /// The output, and then the last states.
  torch::jit::Stack run() const {
    torch::jit::Stack stack = arguments_;
    op_.callBoxedForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd, stack);
    return stack;
  }

 private:
  const c10::OperatorHandle& op_;
  torch::jit::Stack arguments_;
};

torch::jit::Stack run_layer_by_layer(RecurrentCall call, double rate) {
  const int64_t layers = std::exchange(call["num_layers"], 1).toInt();
  const int64_t directions = call["bidirectional"].toBool() ? 2 : 1;
  const std::vector<at::Tensor> weights = call["params"].toTensorVector();
  const std::vector<at::Tensor> first = call.states();
  TORCH_CHECK(std::ssize(weights) % layers == 0, "expected as many weights for each of ", layers,
              " recurrent layers, got ", weights.size(), " in all");
  for (const at::Tensor& state : first) {
    TORCH_CHECK(state.dim() == 3 && state.size(0) == layers * directions, "expected a state for ",
                layers * directions, " recurrent layers and directions, got shape ", state.sizes());
  }
  const bool is_batch_first = call.is_batch_first();
  if (is_batch_first) call["batch_first"] = false;
  at::Tensor x = call.input().toTensor();
  if (is_batch_first) x = x.transpose(0, 1);

  const WithoutFlatteningAdvice quiet;
  const size_t each = weights.size() / layers;
  std::vector<std::vector<at::Tensor>> last(first.size());
  for (int64_t layer = 0; layer < layers; ++layer) {
    std::vector<at::Tensor> states = first;
    // Copies, since cuDNN wants aligned memory.
    for (at::Tensor& state : states)
      state = state.narrow(0, layer * directions, directions).clone();
    call.input() = layer == 0 ? x : at::dropout(x, rate, /*train=*/true);
    std::vector<at::Tensor> own = at::TensorList(weights).slice(layer * each, each).vec();
    // Or cuDNN takes the stack's flat buffer for this layer's, and the next layer's weights for the
    // zeros that stand for its biases.
    if (!call["has_biases"].toBool()) {
      for (at::Tensor& weight : own) weight = weight.clone();
    }
    call["params"] = own;
    call.set_states(states);
    const torch::jit::Stack results = call.run();
    x = results[0].toTensor();
    for (size_t i = 0; i < last.size(); ++i) last[i].push_back(results[i + 1].toTensor());
  }
  torch::jit::Stack results{is_batch_first ? x.transpose(0, 1) : x};
  for (const std::vector<at::Tensor>& states : last) results.emplace_back(at::cat(states));
  return results;
}

}  // namespace

void run_recurrent_layers(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const size_t count = op.schema().arguments().size();
  RecurrentCall call(op, torch::jit::last(*stack, count));
  torch::jit::drop(*stack, count);
  // Even a single layer, which has no dropout, would seed cuDNN's state from the generator.
  const double rate = std::exchange(call["dropout"], 0.0).toDouble();
  const bool drops = rate != 0 && call["train"].toBool() && call["num_layers"].toInt() > 1;
  for (c10::IValue& result : drops ? run_layer_by_layer(call, rate) : call.run())
    stack->push_back(std::move(result));
}

namespace {

void register_recurrent_layers(torch::Library& library) {
  for (const char* const name :
       {"lstm.input", "lstm.data", "gru.input", "gru.data", "rnn_tanh.input", "rnn_tanh.data",
        "rnn_relu.input", "rnn_relu.data"}) {
    library.impl(name, torch::CppFunction::makeFromBoxedFunction<run_recurrent_layers>());
  }
}

TORCH_LIBRARY_IMPL(aten, AutogradCUDA, library) { register_recurrent_layers(library); }
// Inference mode passes over autograd's key.
TORCH_LIBRARY_IMPL(aten, CUDA, library) { register_recurrent_layers(library); }

}  // namespace
}  // namespace firesteel::detail::cuda
