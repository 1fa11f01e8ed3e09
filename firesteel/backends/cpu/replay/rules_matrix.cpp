#include <algorithm>

#include "firesteel/backends/cpu/replay/lowering.h"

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

bool lower_bmm(Lowering& lowering, const Call& call) {
  const at::Tensor a = call.tensor("self");
  const at::Tensor b = call.tensor("mat2");
  const auto product = product_of(a, b);
  if (!product || !are_laid_out({call.results[0]})) return false;
  auto& task = lowering.launch(lowering.kernels().multiply_stacks,
                               {*product, a.size(0), a.stride(0), b.stride(0)});
  lowering.write(task.first.out, call.results[0]);
  lowering.read(task.first.a.data, a);
  lowering.read(task.first.b.data, b);
  return true;
}

}  // namespace

void add_matrix_rules(Rules& rules) {
  rules["mm"] = rules["addmm"] = lower_product;
  rules["bmm"] = lower_bmm;
}

}  // namespace firesteel::detail::cpu
