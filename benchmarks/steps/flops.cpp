#include "benchmarks/steps/flops.h"

#include <ATen/ATen.h>
#include <ATen/record_function.h>

namespace {

int64_t multiplications = 0;

// Each element of the side that the weight's first axis belongs to meets the other axes once.
int64_t of_convolution(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& output,
                       bool is_transposed) {
  return (is_transposed ? input : output).numel() * weight.numel() / weight.size(0);
}

// The arguments of a call are known at its start, and its result at its end.
struct SeenCall : at::ObserverContext {
  std::vector<c10::IValue> arguments;
};

std::unique_ptr<at::ObserverContext> keep_arguments(const at::RecordFunction& call) {
  auto seen = std::make_unique<SeenCall>();
  seen->arguments.assign(call.inputs().begin(), call.inputs().end());
  return seen;
}

void count_call(const at::RecordFunction& call, at::ObserverContext* context) {
  const std::vector<c10::IValue>& arguments = static_cast<SeenCall*>(context)->arguments;
  const auto tensor = [&](size_t i) { return arguments[i].toTensor(); };
  const std::string_view name = call.name();
  if (name == "aten::mm" || name == "aten::bmm") {
    multiplications += tensor(0).numel() * tensor(1).size(-1);
  } else if (name == "aten::addmm") {
    multiplications += tensor(1).numel() * tensor(2).size(-1);
  } else if (name == "aten::convolution") {
    multiplications +=
        of_convolution(tensor(0), tensor(1), call.outputs()[0].toTensor(), arguments[6].toBool());
  } else if (name == "aten::convolution_backward") {
    const c10::List<bool> wanted = arguments[10].toBoolList();
    multiplications += (wanted.get(0) + wanted.get(1)) *
                       of_convolution(tensor(1), tensor(2), tensor(0), arguments[7].toBool());
  }
}

}  // namespace

int64_t count_flops(const std::function<void()>& step) {
  // Recurrent layers and attention then call plain products.
  at::globalContext().setUserEnabledMkldnn(false);
  at::globalContext().setSDPUseFlash(false);
  multiplications = 0;
  const at::CallbackHandle counter = at::addThreadLocalCallback(
      at::RecordFunctionCallback(keep_arguments, count_call).needsInputs(true).needsOutputs(true));
  step();
  at::removeCallback(counter);
  return 2 * multiplications;
}
