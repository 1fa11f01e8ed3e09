#include <algorithm>

#include "firesteel/backends/cpu/replay/formula_call.h"

namespace firesteel::detail::cpu {
namespace {

// A product copies a transposed weight in small parts, which with few rows is much of its time. The
// copy of a whole weight is limited to what stays in the second-level caches.
bool gains_from_turning(const Product& product) {
  return product.b.row_stride == 1 && product.b.column_stride > 1 && product.rows > 4 &&
         product.rows <= 128 && product.columns >= 16 && product.depth * product.columns <= 1 << 19;
}

bool lower_product(Lowering& lowering, const Call& call) {
  const bool has_bias = call.name == "addmm";
  at::Tensor bias = has_bias ? call.tensor("self") : at::Tensor();
  const at::Tensor a = call.tensor(has_bias ? "mat1" : "self");
  at::Tensor b = call.tensor("mat2");
  at::Tensor result = call.results[0];
  auto product = product_of(a, b);
  if (!product || !are_laid_out({result})) return false;
  at::Tensor addend;
  if (has_bias && !is_bias(bias, call["beta"].toScalar(), call["alpha"].toScalar(), *product)) {
    const bool is_plain_sum = call["beta"].toScalar().equal(1) && call["alpha"].toScalar().equal(1);
    if (!is_plain_sum || !are_alike(bias, result)) return false;
    addend = std::exchange(bias, {});
  }
  if (gains_from_turning(*product)) {
    b = lowering.turned_once(b);
    product->b = {nullptr, b.stride(0), b.stride(1)};
  }
  Product& task = lowering.launch(lowering.kernels().multiply, *product);
  if (const auto row = bias.defined() ? std::nullopt : lowering.following_bias(result, *product)) {
    bias = row->other;
    result = lowering.absorb(*row);
  }
  if (const auto add = addend.defined() ? std::nullopt : lowering.following_add(result)) {
    addend = add->other;
    result = lowering.absorb(*add);
  }
  lowering.read(task.addend, addend);
  if (const auto gate = lowering.following_relu_backward(result)) {
    lowering.read(task.gate, gate->other);
    result = lowering.absorb(*gate);
  }
  task.relu = lowering.absorb_relu(result);
  lowering.write(task.out, result);
  lowering.read(task.a.data, a);
  lowering.read(task.b.data, b);
  lowering.read(task.bias, bias);
  return true;
}

/// Any product of two matrices or stacks. A loop then does what `addmm` and `baddbmm` add to it.
Rule scaled_product(const char* first, const char* second) {
  return [=](Lowering& lowering, const Call& call) {
    using namespace terms;
    const at::Tensor a = call.tensor(first);
    const at::Tensor b = call.tensor(second);
    const at::Tensor& result = call.results[0];
    const auto product = product_of(a, b);
    if (!product || !are_laid_out({result})) return false;
    Sketch rest;
    if (const FormulaCall x{call}; x.has("beta")) {
      // With a factor of 0, LibTorch does not read the operands, which may hold NaN.
      if (x["alpha"].is(0)) return false;
      const Term scaled = Term(result) * x["alpha"];
      rest.assign(result, x["beta"].is(0) ? scaled : fused(x["self"], x["beta"], scaled));
      if (!rest.is_fusable()) return false;
    }
    auto& task =
        lowering.launch(lowering.kernels().multiply_stacks,
                        {*product, a.dim() == 3 ? a.size(0) : 1, a.stride(0), b.stride(0)});
    lowering.write(task.first.out, result);
    lowering.read(task.first.a.data, a);
    lowering.read(task.first.b.data, b);
    lowering.fuse(rest);
    return true;
  };
}

void sketch_product_with_vector(Sketch& sketch, const FormulaCall& x) {
  using namespace terms;
  sketch.sum(View(x.call.results[0]).unsqueezed(x.call.results[0].dim()), x[0] * x[1]);
}

}  // namespace

void add_matrix_rules(Rules& rules) {
  rules["mm"] = lower_product;
  rules["addmm"] = [other = scaled_product("mat1", "mat2")](Lowering& lowering, const Call& call) {
    return lower_product(lowering, call) || other(lowering, call);
  };
  rules["bmm"] = scaled_product("self", "mat2");
  rules["baddbmm"] = scaled_product("batch1", "batch2");
  rules["mv"] = rules["dot"] = fused_rule(sketch_product_with_vector);
}

}  // namespace firesteel::detail::cpu
