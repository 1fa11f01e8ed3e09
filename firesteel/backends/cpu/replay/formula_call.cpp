#include "firesteel/backends/cpu/replay/formula_call.h"

#include <algorithm>

namespace firesteel::detail::cpu {
namespace {

bool is_wrapped_number(const c10::IValue& value) {
  return value.isTensor() && value.toTensor().unsafeGetTensorImpl()->is_wrapped_number();
}

bool has_fixed_real_numbers(const Call& call) {
  const auto is_complex = [](const c10::IValue& value) {
    return value.isComplexDouble() || (is_wrapped_number(value) && value.toTensor().is_complex());
  };
  const auto changes = [](const graph::Argument& argument) { return argument.number.has_value(); };
  return std::ranges::none_of(call.arguments, is_complex) &&
         std::ranges::none_of(call.node->arguments, changes);
}

}  // namespace

Term FormulaCall::term_of(const c10::IValue& value) {
  if (is_wrapped_number(value)) return value.toTensor().item<double>();
  return value.isTensor() ? Term(value.toTensor()) : value.toScalar().toDouble();
}

Rule fused_rule(Sketcher sketcher) {
  return [sketcher = std::move(sketcher)](Lowering& lowering, const Call& call) {
    const auto is_empty = [](const at::Tensor& tensor) {
      return tensor.defined() && (tensor.numel() == 0 || tensor._is_zerotensor());
    };
    if (!has_fixed_real_numbers(call) ||
        std::ranges::any_of(graph::tensors_in(call.arguments), is_empty)) {
      return false;
    }
    Sketch sketch;
    sketcher(sketch, {call});
    return lowering.fuse(sketch);
  };
}

void assign_converted(Sketch& sketch, const View& out, const Term& value) {
  const bool is_truth =
      value->view ? value->view->is_bool()
                  : value->operation >= Operation::less && value->operation <= Operation::not_equal;
  sketch.assign(out, out.is_bool() && !is_truth ? terms::differs(value, 0) : value);
}

}  // namespace firesteel::detail::cpu
