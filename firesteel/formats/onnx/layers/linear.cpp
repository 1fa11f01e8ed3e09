#include <algorithm>

#include "firesteel/formats/onnx/layers/layer_parts.h"

namespace firesteel::detail::onnx {
namespace {

Wire linear(const OpCall& call) {
  const Wire x = runnable(call.self());
  return linear_layer(x, call.tensor("weight", x.dtype()), call.tensor("bias", x.dtype()));
}

Wire bilinear(const OpCall& call) {
  const Wire x = runnable(call.self());
  const Wire products = unsqueeze(x, {-1}) * unsqueeze(call.tensor("input2", x.dtype()), {-2});
  return linear_layer(flatten(products, -2), flatten(call.tensor("weight", x.dtype()), 1),
                      call.tensor("bias", x.dtype()));
}

// What is left of `bilinear` in a decomposed model.
Wire trilinear(const OpCall& call) {
  const Wire x = runnable(call.self());
  const int64_t rank = x.rank() + std::ssize(call.ints("expand1"));
  const auto letters_but = [&](std::string_view name) {
    std::string letters;
    for (int64_t dim = 0; dim < rank; ++dim) {
      const auto is_dim = [&](int64_t other) { return (other + rank) % rank == dim; };
      if (std::ranges::none_of(call.ints(name), is_dim)) letters += static_cast<char>('a' + dim);
    }
    return letters;
  };
  const std::string equation = letters_but("expand1") + "," + letters_but("expand2") + "," +
                               letters_but("expand3") + "->" + letters_but("sumdim");
  return op("Einsum", {x, call.tensor("i2", x.dtype()), call.tensor("i3", x.dtype())},
            {{"equation", equation}});
}

}  // namespace

Wire linear_layer(const Wire& x, const Wire& weight, const Wire& bias) {
  if (x.rank() == 2 && weight.rank() == 2 && x.is_floating())
    return op("Gemm", {x, weight, bias}, {{"transB", 1}}).with_rank(2);
  const Wire product =
      op("MatMul", {x, transpose(weight, 0, -1)}).with_rank(x.rank() + weight.rank() - 2);
  return bias ? product + bias : product;
}

void add_linear_rules(RuleTable& rules) {
  rules.add("linear", linear);
  rules.add("bilinear", bilinear);
  rules.add("_trilinear", trilinear);
}

}  // namespace firesteel::detail::onnx
