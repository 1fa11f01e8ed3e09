#include "firesteel/graph/model/size_condition.h"

#include <ATen/core/Tensor.h>
#include <c10/util/SmallVector.h>

namespace firesteel::detail::graph {

bool SizeCondition::holds(c10::ArrayRef<c10::IValue> inputs) const {
  c10::SmallVector<c10::IValue, 8> stack;
  for (const auto& [constant, size, function, count] : terms) {
    if (function != nullptr) {
      c10::IValue result = function(c10::ArrayRef(stack.end() - count, count));
      stack.pop_back_n(count);
      stack.push_back(std::move(result));
    } else if (!size) {
      stack.push_back(constant);
    } else if (size->dim) {
      stack.emplace_back(inputs[size->input].toTensor().size(*size->dim));
    } else {
      stack.push_back(inputs[size->input]);
    }
  }
  return is_true(stack.back());
}

}  // namespace firesteel::detail::graph
